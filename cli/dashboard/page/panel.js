// All about the chosen object: why it is as it is, its trace, plots, logs and YAML.

import { ask, follow, queryFor } from "./asking.js";
import { h } from "./dom.js";
import * as part from "./parts.js";
import { plots } from "./plots.js";
import { change, state } from "./state.js";
import { timeline } from "./timeline.js";

const SHADES = { broken: "bad", unknown: "busy", waiting: "busy", healthy: "ok" };
const TABS = { why: "Why", trace: "Trace", plots: "Plots", logs: "Logs", yaml: "YAML" };
const MOST_LOGS = 50;

export function closePanel() {
  state.opener?.focus();
  change({ chosen: null });
}

export function panel(model) {
  const card = model.cards.get(state.chosen.uid) ?? state.chosen;
  const isGone = Boolean(card.level) && !model.cards.has(card.uid);
  const detail = (name, view) => part.answered(ask("panel", `${name}?${queryFor([card])}`), view);
  const bodies = {
    why: () => detail("why", ([report]) => (report ? why(report, model) : part.empty("It is gone. Its trace tells how."))),
    trace: () => detail("trace", timeline),
    plots: () => plots(card.uid),
    logs: () => logs(model.podsOf(card)),
    yaml: () => detail("yaml", (text) => h("pre", {}, text)),
  };
  return h("aside", { "aria-label": part.titleOf(card) },
    h("header", {},
      h("", {},
        h("small", {}, card.kind, card.namespace && ` in ${card.namespace}`),
        h("h2", {}, card.name, card.level && part.badge(isGone ? { level: "idle", text: "Deleted" } : card))),
      h("button.plain", { onclick: closePanel, title: "Close (Esc)", "aria-label": "Close" }, "✕")),
    h(".tabs", { role: "tablist" }, Object.entries(TABS).map(([tab, text]) =>
      h("button", {
        role: "tab",
        "aria-selected": String(tab === state.tab),
        tabindex: tab === state.tab ? 0 : -1,
        onclick: () => change({ tab }),
      }, text))),
    h(".body", { key: `${card.uid} ${state.tab}`, role: "tabpanel", tabindex: 0 }, bodies[state.tab]()));
}

function why({ subject, level, headline, findings, hidden }, model) {
  return [
    h("p.headline", {}, part.mark(SHADES[level]), `${part.titleOf(subject)} ${headline}`),
    findings.map((each) => finding(each, model)),
    hidden.map((text) => part.empty(`Not seen: ${text}.`)),
  ];
}

function finding({ level, summary, paths, evidence, fixes }, model) {
  const step = (ref) => {
    const card = model.ofKind(ref.kind).find((each) => each.name === ref.name && each.namespace === ref.namespace);
    const text = part.titleOf(ref) + (ref.missing ? " (missing)" : "");
    return h("li", {}, card ? part.link(card, text) : text);
  };
  return h(`.finding.${SHADES[level]}`, {},
    h("h3", {}, summary),
    h("h4", {}, "Where", paths.length > 1 && `, and ${paths.length - 1} more alike`),
    h("ol.trail", {}, paths[0].map(step)),
    evidence.length > 0 && h("h4", {}, "Evidence"),
    evidence.map(({ source, text }) => (text.includes("\n")
      ? h("", {}, h("p", {}, h("span.source", {}, source)), h("pre", {}, text))
      : h("p", {}, h("span.source", {}, `${source}: `), text))),
    fixes.length > 0 && h("h4", {}, "Fix"),
    fixes.map(({ text, command }) => h("", {}, h("p", {}, text), command && h("pre.command", {}, command))));
}

function logs(pods) {
  const sources = pods.slice(0, MOST_LOGS).flatMap((pod) =>
    pod.containers.map((container) => ({ pod, container, id: `${pod.name} · ${container}` })));
  if (sources.length === 0) return part.empty("It has no pods, so no logs.");
  const { pod, container, id } = sources.find((each) => each.id === state.logSource) ?? sources[0];
  const previous = Boolean(state.logPrevious);
  const url = `log?${queryFor([pod], { container, previous })}`;
  return h(".logs", {},
    h(".controls", {},
      h("select", { "aria-label": "Container", onchange: (event) => change({ logSource: event.target.value }) },
        sources.map((each) => h("option", { key: each.id, selected: each.id === id || null }, each.id))),
      h("label", {},
        h("input", { type: "checkbox", checked: previous || null, onchange: (event) => change({ logPrevious: event.target.checked }) }),
        "Previous run")),
    // A change of the pod's state is the sign of a new run.
    part.answered(follow("log", url, `${url} ${pod.uid} ${pod.text}`), (text) =>
      h(".tail", { tabindex: 0 }, h("pre", {}, text || "Nothing so far."))));
}
