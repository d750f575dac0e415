// Builds elements, and brings the page up to date with them in place, so that focus, a selection and a click that has
// begun all outlive a redraw. Names are users' text, so everything is built from nodes and nothing from markup.

// The content policy forbids the attribute `style`, but not the property.
function setAttribute(node, name, value) {
  if (name === "style") node.style.cssText = value;
  else node.setAttribute(name, value);
}

const present = children => children.flat(Infinity).filter(child => child != null && child !== false && child !== "");

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) setAttribute(node, name, value);
  node.append(...present(children));
  return node;
}

// Siblings that may come and go need the attribute data-key. Others are matched in order.
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const text = name => html("bdi", {}, name);
export const note = (...words) => html("p", {class: "note"}, words);
export const bar = share => html("span", {class: "bar"}, html("i", {style: `width: ${Math.min(100, 100 * share || 0)}%`}));

const selected = node => !getSelection().isCollapsed && getSelection().containsNode(node, true);
const inUse = node => node.contains(document.activeElement) || node.matches?.(":active") || selected(node);
const identity = node => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// Figures in `main` stand still while they are selected. This counts those that are out of date for that reason.
let held = 0;
export function takeHeld() {
  const count = held;
  held = 0;
  return count;
}

function patch(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    if (selected(node) && node.parentElement.closest("main")) held++;
    else node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const {name, value} of model.attributes) {
    if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  }
  patchChildren(node, model);
}

function patchChildren(parent, model) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.has(identity(node))) spare.set(identity(node), []);
    spare.get(identity(node)).push(node);
  }
  const wanted = [...model.childNodes].map(child => {
    const node = spare.get(identity(child))?.shift();
    if (node) patch(node, child);
    return node ?? child;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  // Moving a node ends its focus and selection, so the others move round one that is in use.
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || (node.parentNode === parent && inUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// show makes these the children of the element with that id.
export const show = (id, ...children) => patchChildren(document.getElementById(id), html("div", {}, children));
