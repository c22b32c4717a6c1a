// DOM helpers. All text goes through text nodes, so user input is never parsed as markup.

export const getElement = id => document.getElementById(id);

export function createElement(tagName, properties = {}, ...children) {
  const { dataset, ...otherProperties } = properties;
  const element = Object.assign(document.createElement(tagName), otherProperties);
  Object.assign(element.dataset, dataset);
  element.append(...children);
  return element;
}

const childrenByParent = new WeakMap();

/**
 * Give `parent` one child for each of `items`, which must be distinct as JSON.
 * An unchanged item keeps its element, so that an edit does not lay out a long list again.
 */
export function updateChildren(parent, items, createChild) {
  const previous = childrenByParent.get(parent) ?? new Map();
  const children = new Map(
    items.map(item => {
      const key = JSON.stringify(item);
      return [key, previous.get(key) ?? createChild(item)];
    }),
  );
  for (const [key, child] of previous) if (!children.has(key)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children.values()) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  childrenByParent.set(parent, children);
}

export function setIcon(button, iconName) {
  button.querySelector("use").setAttribute("href", `#icon-${iconName}`);
}

export const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Format seconds as m:ss with `decimals` fractional digits. */
export function formatTime(seconds, decimals) {
  const rounded = Number(seconds.toFixed(decimals));
  const secondsText = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${Math.floor(rounded / 60)}:${secondsText}`;
}
