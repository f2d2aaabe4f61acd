// The search, the orders, the chosen filters and the pages.

import { FIRST_VIEW, SCOPES, toggled } from "./address.js";
import { button, byId, element, field, fill } from "./dom.js";
import { FACETS, keyOf } from "./facets.js";
import { count, counted } from "./format.js";
import { PAGE_ROWS } from "./source.js";
import { labelOf } from "./summary.js";

/** @import { Answer, Navigate, Scope, View } from "./types.js" */

const SORTS = { "-time": "Newest", "-took": "Slowest", "-wait": "Longest wait", session: "By session" };

/** @type {(go: Navigate) => void} */
export function listenToControls(go) {
  // A search is one step for Back, however many keys it takes.
  let isTyping = false;
  field("search").addEventListener("input", () => {
    go({ search: field("search").value }, { replace: isTyping });
    isTyping = true;
  });
  field("search").addEventListener("change", () => (isTyping = false));
  addEventListener("popstate", () => (isTyping = false));
  for (const name of ["from", "to", "zone"]) field(name).addEventListener("change", () => go({ [name]: field(name).value }));

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const stops = [field("search"), ...byId("rows").querySelectorAll("summary")];
    const at = stops.findIndex((stop) => stop === event.target);
    const next = { "/": at !== 0 && stops[0], ArrowDown: at >= 0 && stops[at + 1], ArrowUp: at > 0 && stops[at - 1] }[event.key];
    if (!next || event.isComposing) return;
    event.preventDefault();
    next.focus();
  });
}

/** @type {(answer: Answer, view: View) => string} */
function whyNothing({ all, matching, rows }, view) {
  if (all === 0) return "There are no calls: the journals have none in the period and under the filters that this page was made with.";
  if (matching === 0) return view.search.trim() ? "No call has this exact text, under these filters." : "No call fits these filters.";
  const lacksCall = view.call !== "" && !rows.some((row) => keyOf(row.call) === view.call);
  return lacksCall ? "The call that the address names is not among these." : "";
}

/** @type {(view: View, go: Navigate) => void} */
function showChosen(view, go) {
  const chips = Object.entries(view.filters).flatMap(([name, values]) => values.map((value) =>
    button(`chip ${name} ${value}`, null, () => go(toggled(view, name, value)), `${FACETS[name].title}: `, element("bdi", "", labelOf(name, value)), " ×")));
  const isNarrowed = chips.length > 0 || Boolean(view.search || view.from || view.to);
  fill(byId("chosen"), ...chips, isNarrowed && button("clear", null, () => go({ ...FIRST_VIEW, sort: view.sort, zone: view.zone }), "Clear all"));
}

/** @type {(answer: Answer, go: Navigate) => void} */
function showPages({ matching, page }, go) {
  const last = Math.min(matching, page * PAGE_ROWS);
  fill(byId("pages"),
    page > 1 && button("previous", null, () => go({ page: page - 1 }), "Previous"),
    matching > PAGE_ROWS && element("span", "", `${count((page - 1) * PAGE_ROWS + 1)} to ${count(last)} of ${count(matching)}`),
    last < matching && button("next", null, () => go({ page: page + 1 }), "Next"));
}

/** @type {(answer: Answer, view: View, go: Navigate) => void} */
export function showControls(answer, view, go) {
  const zones = new Set([FIRST_VIEW.zone, Intl.DateTimeFormat().resolvedOptions().timeZone, view.zone]);
  fill(byId("zone"), ...[...zones].map((zone) => element("option", "", zone)));
  for (const name of /** @type {const} */ (["search", "from", "to", "zone"])) {
    // Setting it would move the caret.
    if (field(name).value !== view[name]) field(name).value = view[name];
  }
  fill(byId("scopes"), ...(/** @type {Scope[]} */ (Object.keys(SCOPES))).map((scope) =>
    button(`scope ${scope}`, scope === view.scope, () => go({ scope }), SCOPES[scope], view.search.trim() !== "" && element("b", "", ` ${count(answer.hits[scope])}`))));
  fill(byId("sorts"), ...Object.entries(SORTS).map(([sort, title]) => button(`order ${sort}`, sort === view.sort, () => go({ sort }), title)));
  fill(byId("count"), answer.matching === answer.all ? counted(answer.all, "call") : `${count(answer.matching)} of ${counted(answer.all, "call")}`);
  fill(byId("nothing"), whyNothing(answer, view));
  document.body.classList.toggle("empty", answer.all === 0);
  showChosen(view, go);
  showPages(answer, go);
}
