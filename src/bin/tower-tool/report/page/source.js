// The source of calls that are all in the page.

import { FACETS, ORDERS, keyOf, runOf, sessionOf } from "./facets.js";
import { folded, hitsIn } from "./search.js";

/** @import { Answer, Call, Row, Scope, Source, Tally, View } from "./types.js" */

export const PAGE_ROWS = 100;

const compareTexts = new Intl.Collator("en", { numeric: true }).compare;

/** @type {(calls: Call[]) => Row[]} Each session in order, with a nested call below its parent. */
function bySession(calls) {
  /** @type {(call: Call, id?: number | null) => string} */
  const groupBelow = (call, id = call.id) => `call ${call.runtime}-${id}`;
  const keys = new Set(calls.map((call) => groupBelow(call)));
  /** @type {Map<string, Row[]>} */
  const siblings = new Map();
  /** @type {Map<string, number>} */
  const busyUntil = new Map();
  for (const call of calls) {
    const parent = groupBelow(call, call.parent);
    const group = call.parent !== null && call.parent < call.id && keys.has(parent) ? parent : `session ${sessionOf(call)}`;
    const row = { call, depth: 0, isParallel: call.start < (busyUntil.get(group) ?? 0) };
    busyUntil.set(group, Math.max(busyUntil.get(group) ?? 0, call.start + (call.duration ?? 0)));
    if (!siblings.get(group)?.push(row)) siblings.set(group, [row]);
  }
  const stack = [...siblings].filter(([group]) => !keys.has(group)).flatMap(([, rows]) => rows).reverse();
  const rows = [];
  for (let row = stack.pop(); row; row = stack.pop()) {
    rows.push(row);
    for (const child of siblings.get(groupBelow(row.call))?.splice(0).reverse() ?? []) stack.push({ ...child, depth: row.depth + 1 });
  }
  return rows;
}

/** @type {(calls: Call[], sort: string) => Row[]} `calls` are oldest first. Of two that tie, the newer comes first. */
function sorted(calls, sort) {
  const [name, sign] = sort.startsWith("-") ? [sort.slice(1), -1] : [sort, 1];
  if (name === "session") return bySession(calls);
  const ranked = calls.map((call, index) => ({ call, index, rank: ORDERS[name](call) }));
  ranked.sort((a, b) => {
    const order = typeof a.rank === "string" ? compareTexts(a.rank, String(b.rank)) : a.rank - Number(b.rank);
    return sign * order || (name === "time" ? sign * (a.index - b.index) : b.index - a.index);
  });
  return ranked.map(({ call }) => ({ call, depth: 0, isParallel: false }));
}

/** @type {(tallies: Map<string, Tally>, value: string, call: Call) => void} */
function addTo(tallies, value, call) {
  let tally = tallies.get(value);
  if (!tally) tallies.set(value, (tally = { value, calls: 0, refused: 0, time: 0 }));
  tally.calls += 1;
  tally.refused += Number(call.ending === "refused");
  tally.time += runOf(call) ?? 0;
}

/** @type {(calls: Call[]) => Source} */
export function embeddedSource(calls) {
  calls.sort((a, b) => a.start - b.start);
  const names = Object.keys(FACETS);
  const dayFacet = names.indexOf("day");
  /** The values of each facet for each call, in the zone that was last asked for. */
  let known = { zone: "", values: /** @type {string[][][]} */ ([]) };

  /** @type {(view: View) => Pick<Answer, "tallies" | "hits" | "rows">} */
  function select({ search, scope, filters, from, to, sort, zone }) {
    if (known.zone !== zone) known = { zone, values: calls.map((call) => names.map((name) => FACETS[name].of(call, zone))) };
    const needle = folded(search).trim();
    const filtered = names.flatMap((name, at) => (filters[name]?.length ? [at] : []));
    const tallies = names.map(() => /** @type {Map<string, Tally>} */ (new Map()));
    const hits = { all: 0, input: 0, paths: 0, result: 0 };
    const matching = calls.filter((call, index) => {
      const values = known.values[index];
      const [date] = values[dayFacet];
      const missed = filtered.filter((at) => !values[at].some((value) => filters[names[at]].includes(value)));
      if (missed.length > 1 || date < from || (to && date > to)) return false;
      if (needle) {
        const found = hitsIn(call, needle);
        if (missed.length === 0) for (const name of /** @type {Scope[]} */ (Object.keys(hits))) hits[name] += Number(found[name]);
        if (!found[scope]) return false;
      }
      for (const at of missed.length > 0 ? missed : names.keys()) for (const value of values[at]) addTo(tallies[at], value, call);
      return missed.length === 0;
    });
    return { rows: sorted(matching, sort), hits, tallies: Object.fromEntries(names.map((name, at) => [name, [...tallies[at].values()]])) };
  }

  const longest = calls.reduce((longest, call) => Math.max(longest, call.duration ?? 0), 0);
  return {
    matching: async (view) => select(view).rows.map((row) => row.call),
    async query(view) {
      const { rows, tallies, hits } = select(view);
      const withCall = view.call ? Math.ceil((rows.findIndex((row) => keyOf(row.call) === view.call) + 1) / PAGE_ROWS) : 0;
      const page = withCall || Math.max(1, Math.min(view.page, Math.ceil(rows.length / PAGE_ROWS)));
      return { all: calls.length, matching: rows.length, page, rows: rows.slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS), tallies, hits, longest };
    },
  };
}
