// Answers that a view asks for as it is drawn. Each is fetched again while it is on the page: soon
// after the cluster changes, and now and then, since Events and log lines change no card.

import { change, state } from "./state.js";

const SOONEST_MS = 700;
const LATEST_MS = 5000;
const MOST_LOG_CHARACTERS = 200_000;
const slots = new Map();

export function queryFor(cards, more = {}) {
  const query = new URLSearchParams(more);
  for (const card of cards) {
    for (const key of ["apiVersion", "kind", "namespace", "name"]) query.append(key, card[key]);
  }
  return query;
}

// {value} or {error}, and neither at first. A slot whose `subject` stays the same keeps its last
// answer until the next has come.
export function ask(name, url, subject = url) {
  const slot = slotFor(name, subject);
  const isStale = slot.url !== url || slot.edition !== state.edition;
  const wait = slot.answeredAt + (isStale ? SOONEST_MS : LATEST_MS) - performance.now();
  clearTimeout(slot.timer);
  if (wait > 0) slot.timer = setTimeout(change, wait);
  else if (!slot.isBusy) refresh(slot, url);
  return slot;
}

// {value} is the end of a text that goes on growing.
export function follow(name, url, subject) {
  const slot = slotFor(name, subject);
  if (!slot.url) pour(slot, url);
  return slot;
}

// After each drawing: let go of what it did not ask for.
export function sweep() {
  for (const [name, slot] of slots) {
    if (!slot.isWanted) release(name);
    slot.isWanted = false;
  }
}

function slotFor(name, subject) {
  if (slots.get(name)?.subject !== subject) {
    release(name);
    slots.set(name, { subject, answeredAt: -Infinity, ending: new AbortController() });
  }
  return Object.assign(slots.get(name), { isWanted: true });
}

function release(name) {
  slots.get(name)?.ending.abort();
  clearTimeout(slots.get(name)?.timer);
  slots.delete(name);
}

async function open(slot, url) {
  const response = await fetch(`api/${url}`, { signal: slot.ending.signal });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function refresh(slot, url) {
  Object.assign(slot, { url, edition: state.edition, isBusy: true });
  try {
    Object.assign(slot, { value: await (await open(slot, url)).json(), error: null });
  } catch (error) {
    Object.assign(slot, { value: null, error: error.message });
  }
  Object.assign(slot, { answeredAt: performance.now(), isBusy: false });
  change();
}

async function pour(slot, url) {
  slot.url = url;
  try {
    const reader = (await open(slot, url)).body.pipeThrough(new TextDecoderStream()).getReader();
    slot.value = "";
    for (change(); ; change()) {
      const { done, value } = await reader.read();
      if (done) return;
      slot.value = (slot.value + value).slice(-MOST_LOG_CHARACTERS);
    }
  } catch (error) {
    slot.error = error.message;
    change();
  }
}
