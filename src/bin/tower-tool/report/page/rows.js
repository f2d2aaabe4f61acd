// The list of calls.

import { detail } from "./detail.js";
import { button, byId, element, fill } from "./dom.js";
import { keyOf, runOf, sessionOf, toolOf, waitOf, wouldHave } from "./facets.js";
import { clock, span } from "./format.js";
import { shortened, signer } from "./text.js";

/** @import { Child } from "./dom.js" */
/** @import { Call, Navigate, Row, View } from "./types.js" */

/** Each column's order, its title, and whether it begins with the largest. */
const HEADINGS = /** @type {const} */ ([
  ["time", "Time", true], ["user", "User", false], ["tool", "Tool", false], ["call", "Command or file", false],
  ["rule", "Rule", false], ["outcome", "Outcome", false], ["took", "Took", true],
]);

/** A read and a build differ by a factor of thousands, so the scale is logarithmic. */
const SHORTEST_BAR_US = 1000;

/** @type {(longest: number) => number} */
const endOfScale = (longest) => Math.max(1e6, longest);

/** @type {(call: Call, longest: number) => Child[]} */
function timeCells(call, longest) {
  /** @type {(kind: string, micros: number, text: string) => HTMLElement} */
  const line = (kind, micros, text) => {
    const bar = element("i", `bar ${kind}`);
    const share = Math.log(Math.max(1, micros / SHORTEST_BAR_US)) / Math.log(endOfScale(longest) / SHORTEST_BAR_US);
    bar.style.width = `${100 * Math.min(1, share)}%`;
    return element("span", "timed", element("span", "", text), element("span", "track", bar));
  };
  const [ran, waited] = [runOf(call), waitOf(call)];
  return [
    ran !== null && line("run", ran, span(ran)),
    ran === null && call.duration !== null && line("mixed", call.duration, `≤ ${span(call.duration)}`),
    Boolean(waited) && line("wait", waited ?? 0, `wait ${span(waited ?? 0)}`),
  ];
}

/** @type {(call: Call) => Child[]} */
function ruleCell(call) {
  const { decision, question } = call;
  if (!decision) return [];
  const would = wouldHave(call);
  return [
    element("span", `effect ${decision.effect}${would ? " trial" : ""}`, would ? `would ${would}` : decision.effect),
    " ", element("bdi", "", shortened(decision.rule ?? "", 80)),
    Boolean(question?.by) && element("small", "", "answered by ", element("bdi", "", shortened(signer(question) ?? "", 60))),
  ];
}

/** @type {(call: Call) => string} A path in the call's own folder is shown from there. */
function words({ summary, cwd }) {
  const text = cwd && summary.startsWith(`${cwd}/`) ? summary.slice(cwd.length + 1) : summary;
  return shortened(text.trim().replaceAll("\n", " ⏎ "), 200);
}

/** @type {(row: Row, view: View, longest: number, onToggle: (key: string, isOpen: boolean) => void) => HTMLElement} */
function rowOf({ call, depth, isParallel }, view, longest, onToggle) {
  /** @type {(text: string | null) => Child} */
  const below = (text) => text !== null && element("small", "", shortened(text, 40));
  const what = element("span", "what", element("code", "", depth > 0 && "↳ ", words(call)), isParallel && below("in parallel"));
  what.style.paddingLeft = `${Math.min(depth, 8) * 0.8}rem`;
  const summary = element("summary", "",
    element("time", "", clock(call.start, view.zone)),
    element("span", "user", shortened(call.user ?? "–", 40), below(call.host)),
    element("span", "tool", element("b", "", shortened(toolOf(call), 60)), below(call.subagent && `subagent ${call.subagent}`)),
    what,
    element("span", "rule", ...ruleCell(call)),
    element("span", `outcome ${call.ending}`, call.outcome, call.replayed && below("replayed")),
    element("span", "took", ...timeCells(call, longest)));
  summary.dataset.key = keyOf(call);
  const row = /** @type {HTMLDetailsElement} */ (element("details", wouldHave(call) === "deny" ? "flagged" : "", summary));
  const addDetail = () => row.childElementCount === 1 && row.append(detail(call, view.zone));
  // Unlike `toggle`, a click comes only from the reader. The keyboard makes one too.
  summary.addEventListener("click", () => {
    addDetail();
    onToggle(keyOf(call), !row.open);
  });
  row.open = keyOf(call) === view.call;
  if (row.open) addDetail();
  return row;
}

/** @type {(call: Call) => HTMLElement} */
function sessionHeading(call) {
  const about = [call.agent, call.repository ?? call.cwd].filter(Boolean).join(" · ");
  return element("h3", "", "Session ", element("bdi", "", sessionOf(call)), " ", element("small", "", about));
}

/** @type {(rows: Row[], view: View, longest: number, go: Navigate, onToggle: (key: string, isOpen: boolean) => void) => void} */
export function showRows(rows, view, longest, go, onToggle) {
  fill(byId("headings"), ...HEADINGS.map(([name, title, descends]) => {
    const [first, second] = descends ? [`-${name}`, name] : [name, `-${name}`];
    const arrow = { [name]: " ↑", [`-${name}`]: " ↓" }[view.sort] ?? "";
    const text = name === "time" ? `${title} (${view.zone})` : title;
    return button(`sort ${name}`, arrow !== "", () => go({ sort: view.sort === first ? second : first }), text + arrow);
  }));
  fill(byId("rows"), ...rows.flatMap((row, at) => {
    const beginsSession = view.sort === "session" && (at === 0 || sessionOf(rows[at - 1].call) !== sessionOf(row.call));
    return [beginsSession && sessionHeading(row.call), rowOf(row, view, longest, onToggle)];
  }));
  fill(byId("scale"), `All bars share one logarithmic scale, from ${span(SHORTEST_BAR_US)} to ${span(endOfScale(longest))}:`);
  byId("list").hidden = rows.length === 0;
}
