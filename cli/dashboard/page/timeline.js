// A trace: a lane for each object with a dot for each write, and the writes in words below.

import { h } from "./dom.js";
import { lookup } from "./model.js";
import { empty } from "./parts.js";

const MOST_LANES = 12;
const COLOURS = 6;

export function timeline({ steps, troubles, whole, hidden }) {
  const writers = [...new Set(steps.map((step) => step.who.replace(/ on .*/, "")))];
  const colour = (step) => `writer-${writers.indexOf(step.who.replace(/ on .*/, "")) % COLOURS}`;
  return [
    troubles.map((each) => h(".finding.bad", {}, h("h3", {}, each.text), h("p", {}, each.remedy))),
    !whole && empty("The beginning is gone: the history is bounded."),
    hidden.length > 0 && empty("What you may not list is left out."),
    lanes(steps, colour),
    h(".legend", {}, writers.map((who) => h("span", {}, h(`i.dot.${colour({ who })}`, {}), who))),
    h("ol.steps", {}, steps.map((step, index) => row(step, steps[index - 1], colour(step)))),
  ];
}

// Pauses count by their logarithm, or one idle minute would crowd all writes into a point.
function lanes(steps, colour) {
  let total = 0;
  const placed = steps.map((step, index) => {
    total += Math.log1p(20 * Math.max(0.005, step.time - (steps[index - 1] ?? step).time));
    return { ...step, at: total };
  });
  const ofObject = lookup(placed, (step) => step.uid);
  const uids = [...new Set(steps.map((step) => step.uid))];
  const shown = uids.length > MOST_LANES ? [...uids.slice(0, 2), ...uids.slice(2 - MOST_LANES)] : uids;
  return h(".lanes", { "aria-hidden": true }, shown.map((uid) => {
    const own = ofObject(uid);
    const until = own.at(-1).verb === "deleted" ? own.at(-1).at / total : 1;
    return h(".lane", { key: uid },
      h("span", { title: own[0].object }, own[0].object),
      h(".track", {},
        h(".life", { "--at": own[0].at / total, "--until": until }),
        own.map((step) => h(`i.dot.${colour(step)}`, { "--at": step.at / total, title: `${step.who}: ${step.what}` }))));
  }));
}

function row(step, before, colour) {
  const pause = before ? Math.max(0, step.time - before.time) : Infinity;
  const clock = new Date(step.time * 1000).toLocaleTimeString("en-GB");
  return h(`li.${step.verb}${pause >= 2 ? ".apart" : ""}`, { key: step.revision },
    h("time", { title: clock }, pause >= 2 ? clock : `+${Math.round(pause * 1000)} ms`),
    h(`i.dot.${colour}`, {}),
    h("", {}, h("p.by", {}, h("strong", {}, step.who), " ", step.object), h("p", {}, step.what)));
}
