// A view is a function from the state to a tree of `h(...)`, and `draw` makes the page match it.
// Strings only ever become text nodes and attribute values, so the cluster's text stays text.

const SVG = new Set(["svg", "path", "line", "circle"]);
const FADE_MS = 900;

// h("button.tile.ok", {title, onclick, key}, ...children). A child that is false is left out.
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const kept = children.flat(Infinity).filter((each) => each || each === 0);
  return { tag: tag || "div", props: { class: classes.join(" ") || null, ...props }, kept };
}

// An element is reused by its `key`, else by its place, so focus and scrolling survive.
export function draw(parent, wanted) {
  const before = parent.drawn ?? new Map();
  const after = (parent.drawn = new Map());
  wanted.forEach((tree, index) => {
    const key = `${tree.tag} ${tree.props?.key ?? index}`;
    const node = before.get(key) ?? create(tree);
    before.delete(key);
    after.set(after.has(key) ? `${key} ${index}` : key, node);
    update(node, tree);
  });
  before.forEach(remove);
  let place = parent.firstChild;
  for (const node of after.values()) {
    while (place?.leaving) place = place.nextSibling;
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function create({ tag }) {
  if (!tag) return document.createTextNode("");
  if (SVG.has(tag)) return document.createElementNS("http://www.w3.org/2000/svg", tag);
  return document.createElement(tag);
}

function update(node, tree) {
  if (!tree.tag) {
    if (node.data !== String(tree)) node.data = tree;
    return;
  }
  const old = node.props ?? {};
  node.props = tree.props;
  for (const name in { ...old, ...tree.props }) {
    const value = tree.props[name];
    if (value === old[name] || name === "key") continue;
    if (name.startsWith("on")) node[name] = value;
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (value === null || value === undefined) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (tree.kept.length || node.drawn) draw(node, tree.kept);
}

// What is marked `data-fades` stays for a moment, so that the eye can see what went.
function remove(node) {
  if (!node.props?.["data-fades"]) return node.remove();
  node.leaving = node.inert = true;
  node.classList.add("gone");
  setTimeout(() => node.remove(), FADE_MS);
}
