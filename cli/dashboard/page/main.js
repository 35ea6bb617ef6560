// The frame of the page, drawn again whenever the state changes.

import { sweep } from "./asking.js";
import { clusterView } from "./cluster.js";
import { draw, h } from "./dom.js";
import { listenToKeys } from "./keys.js";
import { modelOf } from "./model.js";
import { ownersView } from "./owners.js";
import { panel } from "./panel.js";
import { change, followNews, onChange, state } from "./state.js";
import { trafficView } from "./traffic.js";

const VIEWS = { cluster: clusterView, owners: ownersView, traffic: trafficView };
const BOAT = "M11 2v12H4zM13 5l6 9h-6zM2 16h20l-3 5H5z";
let model;

function render() {
  const basis = [state.edition, state.namespace, state.filter].join("\n");
  if (model?.basis !== basis) model = { ...modelOf(state), basis };
  draw(document.getElementById("page"), [
    bar(),
    h(".below", {},
      h("main", { key: state.view }, h("", {}, notices()), state.connected !== null && VIEWS[state.view](model)),
      state.chosen && panel(model)),
  ]);
  sweep();
  if (state.wantsFocus) document.querySelector("aside [aria-selected=true]")?.focus();
  state.wantsFocus = false;
}

function bar() {
  const isLive = state.connected && !state.trouble;
  return h("header.top", {},
    h("h1", {}, h("svg", { viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: BOAT })), "Wherry"),
    h("nav", {}, Object.keys(VIEWS).map((view, index) =>
      h("button", { "aria-current": view === state.view ? "page" : null, onclick: () => change({ view }) },
        view[0].toUpperCase() + view.slice(1), h("kbd", { "aria-hidden": true }, index + 1)))),
    h("input", {
      type: "search",
      placeholder: "Filter  /",
      "aria-label": "Filter",
      oninput: (event) => change({ filter: event.target.value }),
    }),
    h("select", { "aria-label": "Namespace", onchange: (event) => change({ namespace: event.target.value }) },
      ["", ...model.namespaces].map((name) =>
        h("option", { key: name, value: name, selected: name === state.namespace || null }, name || "All namespaces"))),
    h(isLive ? "span.pulse.ok" : "span.pulse.bad", { title: state.server }, isLive ? "Live" : "Not live"),
    h("button.plain", { onclick: toggleTheme, title: "Light or dark (t)", "aria-label": "Light or dark" }, "◐"));
}

function notices() {
  const alarm = (text) => h("p.refusal", { role: "alert" }, `${text} This is how things last stood.`);
  return [
    state.connected === false && alarm("'wherry dashboard' no longer runs."),
    state.connected && state.trouble && alarm(`The cluster cannot be read: ${state.trouble}.`),
    state.confinedTo && h("p.empty", {}, `Your rights reach only into the namespace ${state.confinedTo}.`),
    state.hidden.length > 0 && h("p.empty", {}, `You may not list: ${state.hidden.join(", ")}.`),
  ];
}

function toggleTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

onChange(render);
listenToKeys(Object.keys(VIEWS), toggleTheme);
followNews();
