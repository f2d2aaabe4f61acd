// The search, the orders, the chosen filters and the pages.

import { FIRST_VIEW, SCOPES, toggled } from "./address.js";
import { button, byId, element, field, fill } from "./dom.js";
import { FACETS, keyOf } from "./facets.js";
import { clock, count, counted } from "./format.js";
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
function whyNothing({ all, matching, rows, reach }, view) {
  if (all === 0) return "There are no calls: the journals have none in the period and under the filters that this page was made with.";
  if (matching === 0 && (reach?.earlier || reach?.before)) return "";
  if (matching === 0 && reach && view.search.trim() && !view.inside) return "No call has these words, under these filters. For a part of a word, press “Inside words”.";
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

/** @type {(answer: Answer, view: View, go: Navigate) => void} Says so if there may be more calls than the answer has. */
function showReach({ reach, matching }, { zone }, go) {
  const { before = "", earlier = null, backTo = null, areTalliesPartial = false } = reach ?? {};
  const sentences = [
    before && "Later calls are left out.",
    backTo !== null && `${matching > 0 ? "These calls go" : "No call was found"} back to ${clock(backTo, zone)} ${zone}, and earlier ones have not been searched.`,
    matching > 0 && (before || earlier) ? `The totals, the tables and the order cover only these ${count(matching)}.`
      : areTalliesPartial && "The figures beside the values that are not chosen cover only the latest calls.",
  ];
  fill(byId("reach"), sentences.filter(Boolean).join(" "),
    earlier && button("earlier", null, () => go({ before: earlier }), "Earlier calls"),
    before && button("latest", null, () => go({ before: "" }), "Latest calls"));
}

/** @type {(answer: Answer) => string} */
function howMany({ all, matching, reach }) {
  if (all !== null && all !== matching) return `${count(matching)} of ${counted(all, "call")}`;
  return counted(matching, "call") + (reach?.earlier ? " so far" : "");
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
    button(`scope ${scope}`, scope === view.scope, () => go({ scope }), SCOPES[scope], view.search.trim() !== "" && answer.hits && element("b", "", ` ${count(answer.hits[scope])}`))),
  Boolean(answer.reach) && button("inside", view.inside, () => go({ inside: !view.inside }), "Inside words"));
  fill(byId("sorts"), ...Object.entries(SORTS).map(([sort, title]) => button(`order ${sort}`, sort === view.sort, () => go({ sort }), title)));
  fill(byId("count"), howMany(answer));
  fill(byId("nothing"), whyNothing(answer, view));
  document.body.classList.toggle("empty", answer.all === 0);
  showChosen(view, go);
  showReach(answer, view, go);
  showPages(answer, go);
}
