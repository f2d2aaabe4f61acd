// All that is known of one call.

import { FIRST_VIEW, hashOf } from "./address.js";
import { element } from "./dom.js";
import { keyOf, runOf, sessionOf, waitOf, wouldHave } from "./facets.js";
import { clock, span } from "./format.js";
import { signer } from "./text.js";

/** @import { Child } from "./dom.js" */
/** @import { Call, Maybe, View } from "./types.js" */

const ANSWERS = new Map([
  ["once", "approved"], ["for_session", "approved for the session"], ["edited", "approved with changes"],
  ["automatic", "approved automatically"], [null, "none recorded"],
]);

/** @type {(...parts: (Maybe | false | undefined)[]) => string} */
const joined = (...parts) => parts.filter(Boolean).join(", ");

/** @type {(entries: [string, Child][]) => HTMLElement} Those with no value are left out. */
const facts = (entries) =>
  element("dl", "", ...entries.flatMap(([name, value]) => (value ? [element("dt", "", name), element("dd", "", value)] : [])));

/** @type {(text: Maybe) => Child} */
const code = (text) => text !== null && element("pre", "", text || '""');

/** @type {(json: Maybe) => Child} Each argument by itself, with a text as it was typed. */
function argumentsOf(json) {
  if (json === null) return null;
  const input = JSON.parse(json);
  // A number of this length may have been rounded just now.
  const isExact = !/[:,[]-?\d{16}/.test(json);
  if (!isExact || input === null || typeof input !== "object" || Object.keys(input).length === 0) return code(json);
  return facts(Object.entries(input).map(([name, value]) => [name, code(typeof value === "string" ? value : JSON.stringify(value, null, 2))]));
}

/** @type {(call: Call) => Maybe} */
function timeTaken(call) {
  const [ran, waited] = [runOf(call), waitOf(call)];
  if (call.duration === null) return null;
  if (ran === null) return `${span(call.duration)} for the question and the run together. The agent did not say how long each took.`;
  return joined(span(ran), Boolean(waited) && `and ${span(waited ?? 0)} of waiting for a person`);
}

/** @type {(answer: Maybe) => string | undefined} */
const answerWords = (answer) => ANSWERS.get(answer) ?? answer?.replaceAll("_", " ");

/** @type {(call: Call, zone: string) => string} What a laptop wrote, where its server shows something else. */
const claims = ({ claimed: { user, start, answer, by } = {} }, zone) => joined(
  user && `login ${user}`, start !== undefined && `time ${clock(start, zone)}`, answer && answerWords(answer), by && `answered by ${by}`);

/** @type {(text: string, view: View) => HTMLElement} */
function linkTo(text, view) {
  const link = element("a", "", text);
  link.setAttribute("href", hashOf(view));
  return link;
}

/** @type {(call: Call, zone: string) => HTMLElement} */
export function detail(call, zone) {
  const { decision, question } = call;
  const alone = { ...FIRST_VIEW, zone, call: keyOf(call) };
  const effect = wouldHave(call) ? `would ${wouldHave(call)}, but the rule was on trial` : decision?.effect;
  const links = element("p", "links",
    linkTo("Link to this call", alone),
    linkTo("Show it in its session", { ...alone, filters: { session: [sessionOf(call)] }, sort: "session" }));
  return element("div", "detail", facts([
    ["Input", argumentsOf(call.input) ?? "(not recorded)"],
    ["Paths", code(call.paths?.join("\n") || null)],
    ["Decision", joined(effect, decision?.rule && `rule: ${decision.rule}`)],
    ["Reason", decision?.reason ?? null],
    ["Answer", question && joined(
      answerWords(question.answer), question.by && `by ${signer(question)}`,
      question.comment, question.approval_id && `approval ${question.approval_id}`)],
    ["Question showed", code(question?.shown ?? null)],
    ["Laptop's word", claims(call, zone)],
    ["Rewrites", call.trail.map((change) => `${change.changed}: ${change.reason}`).join("\n")],
    ["Tool that ran", call.final_tool],
    ["Input that ran", argumentsOf(call.final_input)],
    ["Result", code(call.result)],
    ["Took", timeTaken(call)],
    ["Who", joined(call.user, call.agent && `through ${call.agent}`, call.subagent && `subagent ${call.subagent}`)],
    ["Host", call.host],
    ["Repository", call.repository],
    ["Folder", call.cwd],
    ["Session", call.session],
    ["Record", joined(
      `${clock(call.start, zone)} ${zone}`, `runtime ${call.runtime}`, `call ${call.id}`,
      call.policy && `policy ${call.policy}`, call.version && `tower-tool ${call.version}`)],
  ]), links);
}
