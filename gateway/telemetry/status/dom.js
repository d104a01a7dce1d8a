"use strict";

const SVG_TAGS = ["svg", "path"];

// Strings become text nodes, so nothing that a client, a provider or the file says is ever read as markup.
function node(tag, attributes, ...children) {
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const named = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(named)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

function isSelected(live) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(live);
}

const isInUse = live => isSelected(live) || live.contains(document.activeElement);

// Brings an element's children up to date without replacing them, so selections, focus and open details survive.
function update(parent, children) {
  const keyOf = (child, index) => child.dataset?.key ?? `${child.nodeName} ${index}`;
  const old = new Map([...parent.childNodes].map((child, index) => [keyOf(child, index), child]));
  const wanted = children.filter(Boolean).map((fresh, index) => {
    const key = keyOf(fresh, index);
    const live = old.get(key);
    old.delete(key);
    return live ? patch(live, fresh) : fresh;
  });
  const staying = new Set(wanted);
  for (const child of [...parent.childNodes]) {
    if (!staying.has(child) && !isSelected(child)) child.remove();
  }
  let next = parent.firstChild;
  for (const child of wanted) {
    while (next && !staying.has(next)) next = next.nextSibling;
    // Moving a node would drop its selection and focus, so the others move round it.
    if (child === next || (child.parentNode === parent && isInUse(child))) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function patch(live, fresh) {
  if (live.isEqualNode(fresh)) return live;
  if (live.nodeType === Node.TEXT_NODE) {
    if (!isSelected(live)) live.data = fresh.data;
    return live;
  }
  for (const name of new Set([...live.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) live.setAttribute(name, fresh.getAttribute(name));
    else live.removeAttribute(name);
  }
  update(live, [...fresh.childNodes]);
  return live;
}
