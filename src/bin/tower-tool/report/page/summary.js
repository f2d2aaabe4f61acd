// The totals and tables, each of which is a filter, and what the page was made from.

import { toggled } from "./address.js";
import { button, byId, element, fill, table } from "./dom.js";
import { FACETS, KINDS } from "./facets.js";
import { clock, count, counted, span } from "./format.js";
import { shortened, signer } from "./text.js";

/** @import { Child } from "./dom.js" */
/** @import { About, Answer, Navigate, Report, Tally, View } from "./types.js" */

const FIRST_TALLIES = 5;
const MORE_TALLIES = 50;
/** These totals are shown even where they are zero, since that is an answer too. */
const USUAL_KINDS = ["refused", "asked", "failed", "open"];

/** @type {Map<string, number>} How many rows the reader has asked to see of each table. */
const tableLengths = new Map();

/** @type {(facet: string, value: string) => string} */
export const labelOf = (facet, value) =>
  shortened((facet === "only" && Object.hasOwn(KINDS, value) ? KINDS[value].title : value) || "(none)", 60);

/** @type {(answer: Answer, view: View, go: Navigate) => void} */
export function showTotals({ tallies }, view, go) {
  const chosen = view.filters.only ?? [];
  fill(byId("totals"), ...["", ...Object.keys(KINDS)].map((kind) => {
    const calls = tallies.only.find((tally) => tally.value === kind)?.calls ?? 0;
    const isChosen = chosen.includes(kind);
    const press = () => go({ filters: { ...view.filters, only: kind && !isChosen ? [kind] : [] } });
    const isShown = !kind || calls > 0 || isChosen || USUAL_KINDS.includes(kind);
    return isShown && button(`only ${kind}`, kind ? isChosen : null, press, element("span", "", KINDS[kind]?.title ?? "Calls"), element("b", "", count(calls)));
  }));
}

/** @type {(name: string, tallies: Tally[], view: View, go: Navigate) => Child} */
function facetTable(name, tallies, view, go) {
  if (tallies.every((tally) => tally.value === "")) return null;
  const chosen = view.filters[name] ?? [];
  // The rules that allow have the most calls, and the least interest.
  const refusedFirst = Number(name === "rule");
  tallies.sort((a, b) => (name === "day" ? b.value.localeCompare(a.value) : refusedFirst * (b.refused - a.refused) || b.calls - a.calls));
  const length = tableLengths.get(name) ?? (name === "day" ? 7 : FIRST_TALLIES);
  const shown = tallies.filter((tally, at) => at < length || tallies.length === length + 1 || chosen.includes(tally.value));
  const rows = shown.map(({ value, calls, refused, time }) => [
    button(`${name} ${value}`, chosen.includes(value), () => go(toggled(view, name, value)), labelOf(name, value)),
    count(calls), refused > 0 && count(refused), time > 0 && span(time),
  ]);
  const showMore = () => {
    tableLengths.set(name, length + MORE_TALLIES);
    go({ page: view.page, call: view.call }, { replace: true });
  };
  const more = tallies.length > shown.length && button(`${name}-more`, null, showMore, `${count(tallies.length - shown.length)} more…`);
  const section = element("section", "", table([FACETS[name].title, "Calls", "Refused", "Took"], rows), more);
  section.dataset.facet = name;
  return section;
}

/** @type {(answer: Answer, view: View, go: Navigate) => void} */
export function showTables({ tallies }, view, go) {
  const names = Object.keys(FACETS).filter((name) => name !== "only");
  fill(byId("tables"), ...names.map((name) => facetTable(name, tallies[name], view, go)));
}

/** @type {(about: About, period: {first: number, last: number} | null, zone: string) => void} */
export function showOrigin({ made, selection, notice, report }, period, zone) {
  /** @type {(name: string, text: string) => HTMLElement} */
  const fact = (name, text) => element("div", "", element("dt", "", name), element("dd", "", text));
  const journals = selection.journals.map((journal) => (journal === "-" ? "standard input" : journal));
  const all = element("details", "", element("summary", "", `${journals[0]} and ${count(journals.length - 1)} more`), journals.join(", "));
  fill(byId("origin"),
    journals.length > 3 ? element("div", "", element("dt", "", "From"), element("dd", "", all)) : fact("From", journals.join(", ")),
    fact("Period", period ? `${clock(period.first, zone)} to ${clock(period.last, zone)} ${zone}` : "no calls"),
    fact("Filters", selection.filters.join("  ") || "none"),
    fact("Made", `${clock(made, zone)} ${zone}`));
  const notices = [
    notice,
    report.lost_events > 0 && `The journal lacks ${counted(report.lost_events, "event")}, so calls may be missing.`,
    report.damaged_lines.count > 0 && `The page leaves out ${counted(report.damaged_lines.count, "damaged line")}.`,
  ];
  fill(byId("notices"), ...notices.map((text) => text && element("p", "notice", text)));
}

/** @type {(report: Report) => void} The figures that belong to no single call, and so take no filter. */
export function showWholeRun(report) {
  const parked = report.parked_questions;
  /** @type {(headings: string[], rows: Child[][]) => Child} */
  const unlessEmpty = (headings, rows) => rows.length > 0 && table(headings, rows);
  const figures = [
    ["Total time", span(report.total_time_us)],
    ["Known waits for people", span(report.waiting_for_people.total_us)],
    ...(parked ? [["Questions withdrawn", count(parked.withdrawn)], ["Questions expired", count(parked.expired)]] : []),
    ...(report.cost === null ? [] : [["Cost", report.cost.toFixed(4)]]),
  ];
  fill(byId("whole"),
    table(["Whole run, whatever the filters", ""], figures),
    unlessEmpty(["Parked questions", "Approved", "Declined"], (parked?.people ?? []).map((person) =>
      [signer(person) ?? "(unnamed)", count(person.approved), count(person.declined)])),
    unlessEmpty(["Model", "Tokens in", "Tokens out"], report.models.map((used) =>
      [used.model, count(used.input_tokens), count(used.output_tokens)])),
    unlessEmpty(["Always approved", "Times"], (report.always_approved ?? []).slice(0, FIRST_TALLIES).map((habit) =>
      [element("pre", "", habit.rule), count(habit.approvals)])));
}
