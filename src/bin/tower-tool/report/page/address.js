// A view as the part of the address after `#`.

import { FACETS, ORDERS } from "./facets.js";
import { isZone } from "./format.js";

/** @import { Scope, View } from "./types.js" */

/** @type {Record<Scope, string>} */
export const SCOPES = { all: "Everything", input: "Input", paths: "Paths", result: "Result" };

/** @type {View} */
export const FIRST_VIEW = { search: "", scope: "all", inside: false, filters: {}, from: "", to: "", sort: "-time", zone: "UTC", page: 1, call: "", before: "" };

/** @type {(hash: string) => View} What makes no sense is left out, since people edit addresses. */
export function viewOf(hash) {
  const parameters = new URLSearchParams(hash.slice(1));
  /** @type {(name: string, isValid: (value: string) => boolean) => string | undefined} */
  const valid = (name, isValid) => parameters.getAll(name).find(isValid);
  /** @type {(value: string) => boolean} */
  const isDay = (value) => /^\d{4}-\d\d-\d\d$/.test(value);
  const facets = Object.keys(FACETS).filter((name) => parameters.has(name));
  return {
    search: parameters.get("search") ?? "",
    scope: /** @type {Scope} */ (valid("scope", (scope) => Object.hasOwn(SCOPES, scope)) ?? FIRST_VIEW.scope),
    inside: parameters.get("inside") === "true",
    filters: Object.fromEntries(facets.map((name) => [name, parameters.getAll(name)])),
    from: valid("from", isDay) ?? "",
    to: valid("to", isDay) ?? "",
    sort: valid("sort", (sort) => Object.hasOwn(ORDERS, sort.replace(/^-/, ""))) ?? FIRST_VIEW.sort,
    zone: valid("zone", isZone) ?? FIRST_VIEW.zone,
    page: Number(valid("page", (page) => /^[1-9]\d*$/.test(page)) ?? 1),
    call: parameters.get("call") ?? "",
    before: valid("before", (key) => /^\d{1,19}$/.test(key)) ?? "",
  };
}

/** @type {(view: View) => string} */
export function hashOf({ filters, ...rest }) {
  const chosen = Object.entries(rest).filter(([name, value]) => value !== FIRST_VIEW[/** @type {keyof View} */ (name)]);
  const filtered = Object.entries(filters).flatMap(([name, values]) => values.map((value) => [name, value]));
  return `#${new URLSearchParams([...filtered, ...chosen.map(([name, value]) => [name, String(value)])])}`;
}

/** @type {(view: View, facet: string, value: string) => Partial<View>} Turns one value of a facet on or off. */
export function toggled({ filters }, facet, value) {
  const old = filters[facet] ?? [];
  return { filters: { ...filters, [facet]: old.includes(value) ? old.filter((other) => other !== value) : [...old, value] } };
}
