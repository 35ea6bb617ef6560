// All that the page knows, and the one way to change it.

export const state = {
  cards: new Map(), // By uid.
  use: {},
  hidden: [],
  edition: 0, // Rises when a card changes.
  connected: null,
  view: "cluster",
  namespace: "",
  filter: "",
  chosen: null, // The card in the panel.
  tab: "why",
};

let listener = () => {};
let isDue = false;

export function onChange(callback) {
  listener = callback;
}

// However many changes come, the page is drawn once a frame.
export function change(fields = {}) {
  Object.assign(state, fields);
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    listener();
  });
}

export function followNews() {
  const source = new EventSource("api/news");
  source.onerror = () => change({ connected: false });
  source.onmessage = (event) => {
    const { afresh, put = [], drop = [], begin, ...rest } = JSON.parse(event.data);
    if (begin && state.connected === null) state.namespace = begin;
    if (afresh) state.cards.clear();
    for (const card of put) state.cards.set(card.uid, card);
    for (const uid of drop) state.cards.delete(uid);
    if (afresh || put.length || drop.length) state.edition += 1;
    change(afresh ? { ...rest, connected: true } : rest);
  };
}
