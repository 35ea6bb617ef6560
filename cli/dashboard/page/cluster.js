// The first view: what is wrong, nodes with their pods, and workloads as desired beside actual.

import { ask, queryFor } from "./asking.js";
import { h } from "./dom.js";
import * as part from "./parts.js";
import { plots } from "./plots.js";
import { state } from "./state.js";

const MOST_NAMED_PODS = 12;
const MOST_ROWS = 200;

export function clusterView(model) {
  return [plots("cluster", "Pods ready"), nodes(model), troubles(model), workloads(model)];
}

function nodes({ ofKind, onNode, matches }) {
  const known = new Map(ofKind("Node").map((node) => [node.name, node]));
  const names = [...new Set([...known.keys(), ...ofKind("Pod").map((pod) => pod.node)])];
  const places = names
    .map((name) => ({ name, node: known.get(name), pods: onNode(name).filter(matches) }))
    .filter(({ node, pods }) => pods.length || (node && matches(node)));
  const isRoomy = places.length <= 8 && places.every(({ pods }) => pods.length <= MOST_NAMED_PODS);
  const ready = ofKind("Node").filter((node) => node.level !== "bad").length;
  return part.section("Nodes", known.size > 0 && `${ready} of ${known.size} ready`,
    places.length === 0 && part.empty("No nodes or pods to show."),
    h(isRoomy ? ".nodes.roomy" : ".nodes", {},
      places.filter(({ name }) => name).slice(0, MOST_ROWS).map((place) => nodeCard(place, isRoomy))),
    places.filter(({ name }) => !name).map((place) => nodeCard(place, isRoomy)),
    more(places));
}

function nodeCard({ name, node, pods }, isRoomy) {
  const use = state.use[node?.uid];
  return h(`article.node.${node?.level ?? (name ? "ok" : "nowhere")}`, { key: name, "aria-label": name || "No node" },
    h("header", {},
      h("h3", {}, node ? part.link(node) : name || "Waiting for a node"),
      node?.simulated && h("small", {}, "simulated"),
      node && part.badge(node)),
    node && h(".meters", {},
      part.meter("CPU", use?.cpu, node.room.cpu, part.cores),
      part.meter("Memory", use?.memory, node.room.memory, part.bytes)),
    isRoomy ? h(".chips", {}, pods.map(part.chip)) : part.tiles(pods, true),
    h("footer", {}, part.plural(pods.length, "pod"),
      node?.taints.map((key) => h("span.taint", { key, title: `Taint ${key}` }, key.split("/").pop()))));
}

// `why` decides what is said here. A card's colour only tells whom to ask about.
function troubles({ unwell }) {
  const { value: reports } = unwell.length ? ask("troubles", `why?${queryFor(unwell)}`, "") : {};
  const rows = (reports ?? []).flatMap(({ subject, level, findings: [finding] }) => {
    const card = unwell.find((each) => ["kind", "namespace", "name"].every((k) => each[k] === subject[k]));
    if (!card || level === "healthy") return [];
    const shade = level === "broken" ? "bad" : "busy";
    return h(`button.trouble.${shade}`, { key: card.uid, onclick: () => part.choose(card, "why") },
      part.mark(shade), h("strong", {}, part.titleOf(card)), h("span", {}, finding.summary), h("em", {}, "Why"));
  });
  return h("", { "aria-live": "polite" }, rows.length > 0 && part.section("Needs attention", "", h(".troubles", {}, rows)));
}

function workloads({ workloads: all, ofKind, matches }) {
  const shown = all.filter((card) => matches(card) || card.pods.some(matches));
  const scalerOf = (card) => ofKind("HorizontalPodAutoscaler").find(({ namespace, target }) =>
    namespace === card.namespace && target.kind === card.kind && target.name === card.name);
  const heads = ["Workload", "Desired", "Actual", "Pods", "CPU", "Memory"];
  return part.section("Workloads", "desired beside actual",
    shown.length === 0
      ? part.empty("None to show. Try ", h("code", {}, "wherry apply -f examples/hello.yaml"))
      : h("table.workloads", {},
        h("thead", {}, h("tr", {}, heads.map((text) => h("th", { scope: "col" }, text)))),
        h("tbody", {}, shown.slice(0, MOST_ROWS).map((card) => workloadRow(card, scalerOf(card))))),
    more(shown));
}

function workloadRow(card, scaler) {
  const use = state.use[card.uid];
  return h("tr", { key: card.uid },
    h("th", { scope: "row" },
      part.mark(card.level), part.link(card),
      h("small", {}, card.kind, !state.namespace && ` in ${card.namespace}`),
      scaler && h("small", {}, part.link(scaler, scaler.text))),
    h("td.count", {}, card.desired ?? "–"),
    h(`td.count.${card.level}`, { title: card.text }, card.actual ?? "–"),
    h("td", {}, part.tiles(card.pods, true)),
    h("td.figure", {}, use ? part.cores(use.cpu) : "–"),
    h("td.figure", {}, use ? part.bytes(use.memory) : "–"));
}

function more(items) {
  return items.length > MOST_ROWS && part.empty(`${items.length - MOST_ROWS} more. The filter finds them.`);
}
