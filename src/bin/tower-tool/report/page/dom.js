// The only way by which anything gets onto the page.

import { visible } from "./text.js";

/** @typedef {Node | string | null | false} Child */

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(id: string) => HTMLInputElement} */
export const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @type {(parent: HTMLElement, ...children: Child[]) => HTMLElement} Strings become text nodes. */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [typeof child === "string" ? visible(child) : child] : [])));
  return parent;
}

/** @type {(tag: string, className: string, ...children: Child[]) => HTMLElement} */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  return fill(node, ...children);
}

/**
 * `key` finds the button again after the page is redrawn, so that it keeps the focus.
 * @type {(key: string, isPressed: boolean | null, press: () => void, ...children: Child[]) => HTMLElement}
 */
export function button(key, isPressed, press, ...children) {
  const node = element("button", "", ...children);
  node.dataset.key = key;
  if (isPressed !== null) node.setAttribute("aria-pressed", String(isPressed));
  node.addEventListener("click", press);
  return node;
}

/** @type {(headings: string[], rows: Child[][]) => HTMLElement} */
export function table(headings, rows) {
  /** @type {(tag: string, cells: Child[]) => HTMLElement} */
  const line = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("table", "", element("thead", "", line("th", headings)), element("tbody", "", ...rows.map((cells) => line("td", cells))));
}

/** @type {(key: string | undefined) => HTMLElement | undefined} */
export const byKey = (key) =>
  [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-key]"))].find((node) => node.dataset.key === key);
