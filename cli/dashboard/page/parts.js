// Small pieces that all views share.

import { h } from "./dom.js";
import { change, state } from "./state.js";

const MARKS = { ok: "✓", busy: "…", bad: "✕", idle: "–" };

export const cores = (milli) => (milli < 1000 ? `${milli}m` : `${+(milli / 1000).toFixed(2)}`);
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const titleOf = (card) => `${card.kind.toLowerCase()}/${card.name}`;

export function bytes(count) {
  const mebibytes = count / 2 ** 20;
  if (mebibytes >= 1024) return `${+(mebibytes / 1024).toFixed(1)} GiB`;
  return `${+mebibytes.toFixed(mebibytes < 10 ? 1 : 0)} MiB`;
}

export function choose(card, tab = state.tab) {
  change({ chosen: card, tab, opener: document.activeElement, wantsFocus: true });
}

const current = (card) => (state.chosen?.uid === card.uid ? "true" : null);

export const mark = (level) => h(`span.mark.${level}`, { "aria-hidden": true }, MARKS[level]);
export const badge = (card) => h(`span.badge.${card.level}`, {}, card.text);
export const empty = (...text) => h("p.empty", {}, text);

export function link(card, text = card.name) {
  const props = { onclick: () => choose(card), title: titleOf(card), "aria-current": current(card) };
  return h("button.link", props, text);
}

export function section(title, note, ...body) {
  return h("section", { "aria-label": title }, h("h2", {}, title, h("small", {}, note)), body);
}

// A square for each pod. The group is one stop for Tab, and the arrows move within it.
export function tiles(pods, fades = false) {
  return h(".tiles", { role: "group", "aria-label": plural(pods.length, "pod") },
    pods.map((pod, index) =>
      h(`button.tile.${pod.level}${pod.ending ? ".ending" : ""}`, {
        key: pod.uid,
        title: `${pod.name}: ${pod.text}`,
        tabindex: index ? -1 : 0,
        "aria-current": current(pod),
        "data-fades": fades || null,
        onclick: () => choose(pod),
      })));
}

// A pod with its name, where there is room for that.
export function chip(pod) {
  return h(`button.chip.${pod.level}${pod.ending ? ".ending" : ""}`,
    {
      key: pod.uid,
      title: `${pod.name}: ${pod.text}`,
      "aria-current": current(pod),
      "data-fades": true,
      onclick: () => choose(pod),
    },
    mark(pod.level),
    h("span.name", {}, pod.name),
    pod.level !== "ok" && h("span.state", {}, pod.text));
}

export function meter(label, used, room, format) {
  const share = used === undefined || !room ? 0 : Math.min(1, used / room);
  return h(".meter", {},
    h("span", {}, label),
    h(".bar", { "aria-hidden": true }, h("i", { "--share": share })),
    h("span.figure", {}, used === undefined ? "–" : format(used), h("small", {}, ` / ${format(room)}`)));
}

// What `ask` has, or why it has nothing.
export function answered({ value, error }, view) {
  if (error) return h("p.refusal", { role: "alert" }, error);
  return value === undefined ? empty("Asking…") : view(value);
}
