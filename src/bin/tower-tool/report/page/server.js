// The page of a team's server. Its database finds the latest calls that match, and these are then
// counted, sorted and paged as in a page that holds them.

import { FIRST_VIEW } from "./address.js";
import { byId, element, fill } from "./dom.js";
import { start } from "./draw.js";
import { keyOf } from "./facets.js";
import { clock, count, microsOfDay } from "./format.js";
import { PAGE_ROWS, embeddedSource } from "./source.js";

/** @import { Answer, Call, Maybe, Source, Tally, View } from "./types.js" */

/** @typedef {{calls: Call[], earlier: Maybe, searched_back_to: number | null}} Found The `Found` of search.rs. */
/** @typedef {{found: Found, without: [string, Found][]}} Loaded */

/** How long the keys must rest before a search is sent. */
const TYPING_MS = 200;
/** How many calls are counted and sorted at a time. */
const CALLS = 1000;
/** A file has at most this many calls, from at most this many requests. */
const SAVED_CALLS = 20_000;
const SAVED_REQUESTS = 100;

/** @type {(view: View) => string} */
function parametersOf({ search, scope, inside, filters: { day: days = [], ...filters }, from, to, zone, before }) {
  const first = from ? microsOfDay(from, zone).start : 0;
  const last = to ? microsOfDay(to, zone).end : Number.MAX_SAFE_INTEGER;
  const periods = days.length > 0 ? days.map((day) => microsOfDay(day, zone)) : [{ start: first, end: last }];
  return String(new URLSearchParams([
    ...Object.entries({ search, scope, inside: String(inside), before }).filter(([, value]) => value),
    ...Object.entries(filters).flatMap(([name, values]) => values.map((value) => [name, value])),
    ...periods.map(({ start, end }) => ["period", `${Math.max(start, first)}..${Math.min(end, last)}`]),
  ]));
}

/** @type {(view: View, limit: number, signal?: AbortSignal) => Promise<Found>} */
async function find(view, limit, signal) {
  const response = await fetch(`/records/calls?limit=${limit}&${parametersOf(view)}`, { signal, headers: { accept: "application/json" } }).catch(() => null);
  if (!response) throw new Error("The search failed, since the server cannot be reached.");
  if (response.status === 401) throw new Error("Your login has ended. Reload the page to log in again.");
  if (response.ok) return response.json();
  const said = await response.json().catch(() => ({}));
  throw new Error(`The search failed. ${said.error ?? `The server answered with the status ${response.status}.`}`);
}

/** @type {(calls: Call[]) => Source} They come with the latest first. */
const sourceOf = (calls) => embeddedSource(calls.toReversed());

/** @type {(view: View) => View} What is left of a view once the server has chosen the calls. */
const arrangement = ({ sort, zone, page, call }) => ({ ...FIRST_VIEW, sort, zone, page, call });

/**
 * The first page comes ahead of the calls that are only counted. A facet's table also has the values
 * that are not chosen, so each filter takes a search without it.
 * @type {(view: View, signal: AbortSignal, onFirst: (first: Loaded) => void) => Promise<Loaded>}
 */
async function load(view, signal, onFirst) {
  let found = await find(view, PAGE_ROWS, signal);
  if (found.earlier !== null) {
    onFirst({ found, without: [] });
    const rest = await find({ ...view, before: found.earlier }, CALLS - found.calls.length, signal);
    found = { ...rest, calls: [...found.calls, ...rest.calls] };
  }
  /** @type {[string, Found][]} */
  const without = [];
  for (const [name, values] of Object.entries(view.filters)) {
    if (values.length > 0) without.push([name, await find({ ...view, filters: { ...view.filters, [name]: [] } }, CALLS, signal)]);
  }
  return { found, without };
}

/** @type {(chosen: string[], own: Tally[], wider: Tally[]) => Tally[]} A chosen value is counted as in the list of calls. */
const merged = (chosen, own, wider) =>
  [...own.filter(({ value }) => chosen.includes(value)), ...wider.filter(({ value }) => !chosen.includes(value))];

/** @type {(view: View, loaded: Loaded) => Promise<Answer>} */
async function answerOf(view, { found, without }) {
  const answer = await sourceOf(found.calls).query(arrangement(view));
  for (const [name, wider] of without) {
    const { tallies } = await sourceOf(wider.calls).query(arrangement(view));
    answer.tallies[name] = merged(view.filters[name], answer.tallies[name], tallies[name]);
  }
  const areTalliesPartial = without.some(([, wider]) => wider.earlier !== null);
  return { ...answer, all: null, hits: null, reach: { before: view.before, earlier: found.earlier, backTo: found.searched_back_to, areTalliesPartial } };
}

/** @type {() => Source} */
function serverSource() {
  /** @type {{parameters: string, search: string, stop: AbortController, loaded: Promise<Loaded>} | undefined} */
  let last;

  /** @type {(view: View, onFirst: (first: Loaded) => void) => Promise<Loaded>} Another page or order of the same calls takes no request. */
  function loadOnce(view, onFirst) {
    const parameters = parametersOf(view);
    if (last?.parameters === parameters) return last.loaded;
    last?.stop.abort();
    const stop = new AbortController();
    const pause = last && last.search !== view.search ? TYPING_MS : 0;
    const loaded = new Promise((done) => setTimeout(done, pause)).then(() => load(view, stop.signal, onFirst));
    last = { parameters, search: view.search, stop, loaded };
    loaded.catch(() => last?.loaded === loaded && (last = undefined));
    return loaded;
  }

  /** @type {Source["query"]} */
  async function query(view, preview) {
    const showsLatest = view.sort === FIRST_VIEW.sort && view.page === 1 && !view.call;
    const { found, without } = await loadOnce(view, (first) => showsLatest && answerOf(view, first).then(preview));
    // Keys are in the order of time, so the calls can begin at the one that a link names.
    const fromCall = /^\d{1,19}$/.test(view.call) ? String(BigInt(view.call) + 1n) : view.before;
    const isEarlier = found.earlier !== null && fromCall !== view.before && BigInt(fromCall) <= BigInt(found.earlier);
    if (isEarlier && !found.calls.some((call) => keyOf(call) === view.call)) return query({ ...view, before: fromCall });
    return answerOf(view, { found, without });
  }

  /** @type {Source["matching"]} */
  async function matching(view) {
    let found = await find(view, CALLS);
    const { calls } = found;
    for (let requests = 1; found.earlier !== null && calls.length < SAVED_CALLS && requests < SAVED_REQUESTS; requests++) {
      found = await find({ ...view, before: found.earlier }, CALLS);
      calls.push(...found.calls);
    }
    const lacks = found.searched_back_to !== null &&
      `The saved file has ${count(calls.length)} calls, back to ${clock(found.searched_back_to, view.zone)} ${view.zone}. For earlier ones, set “To” and save again.`;
    fill(byId("notices"), lacks && element("p", "notice", lacks));
    return sourceOf(calls).matching(arrangement(view));
  }

  return { query, matching };
}

fill(byId("origin"), element("div", "", element("dt", "", "Search"),
  element("dd", "", "finds an input or a path from the start of any word, and results and names by whole words. “Inside words” finds any text, but slowly.")));
start(serverSource(), () => {});
