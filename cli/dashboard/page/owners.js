// The tree of owners. An owner that is not watched, such as a custom resource, is known by its name.

import { h } from "./dom.js";
import * as part from "./parts.js";
import { state } from "./state.js";

const MOST_LISTED_PODS = 10;

export function ownersView(model) {
  const roots = new Map();
  for (const card of model.tops.filter(({ kind }) => kind !== "Node")) {
    const root = card.owner ? { ...card.owner, namespace: card.namespace } : card;
    roots.set(root.uid, root);
  }
  const holdsMatch = (card) => model.matches(card) || model.children(card.uid).some(holdsMatch);
  const owning = (card) => model.children(card.uid).length > 0;
  const trees = [...roots.values()].filter((card) => owning(card) && holdsMatch(card));
  const loners = [...roots.values()].filter((card) => !owning(card) && model.matches(card));
  return [
    part.section("Owners", "each makes what is below it, and takes it along when deleted",
      trees.length === 0 && part.empty("Nothing here owns anything."),
      h(".forest", {}, trees.map((root) => h("ul.tree", { key: root.uid }, branches([root], model))))),
    loners.length > 0 && part.section("On their own", "", h("ul.tree", {}, branches(loners, model))),
  ];
}

function branches(cards, model) {
  const pods = cards.filter((card) => card.kind === "Pod");
  const areMany = pods.length > MOST_LISTED_PODS;
  const listed = areMany ? cards.filter((card) => card.kind !== "Pod") : cards;
  return [
    listed.map((card) => branch(card, model)),
    areMany && h("li", { key: "pods" }, h(".leaf", {}, part.tiles(pods))),
  ];
}

function branch(card, model) {
  const below = model.children(card.uid);
  const where = card.node || (!card.owner && !state.namespace && card.namespace);
  return h("li", { key: card.uid },
    h(`.leaf.${card.level ?? "ok"}`, {},
      card.level && part.mark(card.level), h("span.kind", {}, card.kind), part.link(card),
      h("small", {}, [card.text, where].filter(Boolean).join(" · "))),
    below.length > 0 && h("ul", {}, branches(below, model)));
}
