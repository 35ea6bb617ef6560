// The keyboard. All that can be clicked is a button, so Tab and Enter need no help.

import { closePanel } from "./panel.js";
import { change, state } from "./state.js";

const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

export function listenToKeys(views, toggleTheme) {
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "Escape" && state.chosen) closePanel();
    else if (target.matches("input[type=search], select")) return;
    else if (key in STEPS && target.matches(".tile, .chip, [role=tab]")) move(target, STEPS[key]);
    else if (views[key - 1]) change({ view: views[key - 1] });
    else if (key === "/") document.querySelector("input[type=search]").focus();
    else if (key === "t") toggleTheme();
    else return;
    event.preventDefault();
  });
}

function move(from, step) {
  const group = [...from.parentNode.children].filter((each) => !each.inert);
  const next = group.at((group.indexOf(from) + step) % group.length);
  next.focus();
  if (next.matches("[role=tab]")) next.click();
}
