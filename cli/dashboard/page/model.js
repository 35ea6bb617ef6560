// The cards, sorted and joined: by kind, owner and node, and from Ingresses to pods. Pure.

const WORKLOADS = new Set([
  "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob",
]);
const RANKS = { bad: 0, busy: 1, ok: 2, idle: 3 };
const MOST_UNWELL = 8;
const order = new Intl.Collator("en", { numeric: true }).compare;
export const byName = (a, b) => order(a.namespace, b.namespace) || order(a.name, b.name);
const keyOf = (card, name = card.name) => `${card.namespace}/${name}`;

export function modelOf({ cards: given, namespace, filter }) {
  const cards = judged(given);
  const all = [...cards.values()].sort(byName);
  const inScope = all.filter((card) => !namespace || [namespace, ""].includes(card.namespace));
  const ofKind = lookup(inScope, (card) => card.kind);
  const children = lookup(inScope, (card) => card.owner?.uid);
  const words = filter.toLowerCase().split(/\s+/);
  const matches = (card) => {
    const text = `${card.kind}/${card.name} ${card.namespace} ${card.text}`.toLowerCase();
    return words.every((word) => text.includes(word));
  };
  // The pods below a card. Owners can form a cycle.
  const podsOf = (card, above = []) => {
    if (card.kind === "Pod") return [card];
    if (above.includes(card.uid)) return [];
    return children(card.uid).flatMap((child) => podsOf(child, [...above, card.uid]));
  };
  const tops = inScope.filter((card) => !cards.has(card.owner?.uid));
  const workloads = tops
    .filter((card) => WORKLOADS.has(card.kind))
    .map((card) => ({ ...card, pods: podsOf(card) }));
  const paths = pathsOf(ofKind, cards);
  const suspects = [
    ...ofKind("Node"),
    ...workloads,
    ...tops.filter((card) => card.kind === "Pod"),
    ...ofKind("HorizontalPodAutoscaler"),
    ...ofKind("Service"),
    ...ofKind("Ingress"),
  ];
  return {
    cards, ofKind, children, matches, podsOf, tops, workloads, paths,
    namespaces: [...new Set([...all.map((card) => card.namespace), namespace])].filter(Boolean),
    onNode: lookup(ofKind("Pod"), (pod) => pod.node),
    unwell: suspects
      .filter((card) => RANKS[card.level] < RANKS.ok)
      .sort((a, b) => RANKS[a.level] - RANKS[b.level])
      .slice(0, MOST_UNWELL),
  };
}

// Some cards are bad for what others say: the owners of a broken pod, a Service with no ready
// backend, and an Ingress that names no Service. A Job's failed tries are only history.
function judged(given) {
  const cards = new Map(given);
  const ofKind = lookup(given.values(), (card) => card.kind);
  const blame = (card) => cards.set(card.uid, { ...card, level: "bad" });
  for (const pod of ofKind("Pod").filter(({ level }) => level === "bad")) {
    let owner = pod;
    while ((owner = cards.get(owner.owner?.uid)) && owner.kind !== "Job" && owner.level !== "bad") {
      blame(owner);
    }
  }
  for (const { service, backends, routes } of pathsOf(ofKind, given)) {
    if (!service.uid) routes.forEach(({ ingress }) => blame(ingress));
    else if (service.selects && !backends.some((backend) => backend.ready)) blame(service);
  }
  return cards;
}

// One for each Service, and for each that an Ingress names in vain.
function pathsOf(ofKind, cards) {
  const slices = lookup(ofKind("EndpointSlice"), (slice) => keyOf(slice, slice.service));
  const paths = new Map();
  for (const service of ofKind("Service")) {
    const backends = slices(keyOf(service))
      .flatMap((slice) => slice.backends)
      .map((backend) => ({ ...backend, card: cards.get(backend.pod) }));
    paths.set(keyOf(service), { service, backends, routes: [] });
  }
  for (const ingress of ofKind("Ingress")) {
    for (const { url, service: name } of ingress.routes) {
      const { namespace } = ingress;
      const missing = { kind: "Service", namespace, name, level: "bad", text: "not found" };
      const path = paths.get(keyOf(missing)) ?? { service: missing, backends: [], routes: [] };
      path.routes.push({ url, ingress });
      paths.set(keyOf(missing), path);
    }
  }
  return [...paths.values()].sort((a, b) => !a.routes.length - !b.routes.length);
}

export function lookup(items, keyFor) {
  const groups = new Map();
  for (const item of items) {
    const key = keyFor(item);
    groups.get(key)?.push(item) ?? groups.set(key, [item]);
  }
  return (key) => groups.get(key) ?? [];
}
