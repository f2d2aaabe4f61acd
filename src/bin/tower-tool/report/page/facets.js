// What calls are counted and filtered by.

import { day } from "./format.js";
import { signer } from "./text.js";

/** @import { Call, Maybe } from "./types.js" */

/** @type {(call: Call) => string} */
export const keyOf = (call) => call.key ?? `${call.runtime}-${call.id}`;

/** @type {(call: Call) => string} */
export const toolOf = (call) => (call.server ? `${call.server}/${call.tool}` : call.tool);

/** @type {(call: Call) => string} */
export const sessionOf = (call) => call.session ?? `runtime ${call.runtime}`;

/** @type {(call: Call) => Maybe} What a rule on trial would have done. */
export const wouldHave = ({ decision }) => (decision && !decision.enforced && decision.effect !== "allow" ? decision.effect : null);

/** @type {(call: Call) => number | null} How long a person took, if that is known. */
export const waitOf = (call) => (call.asked ? (call.question?.waited_us ?? null) : 0);

/** @type {(call: Call) => number | null} The call's time without the wait, where the two can be told apart. */
export function runOf(call) {
  const wait = waitOf(call);
  return call.duration === null || wait === null ? null : Math.max(0, call.duration - wait);
}

/** @type {Record<string, {title: string, holds: (call: Call) => boolean}>} The totals at the top. */
export const KINDS = {
  refused: { title: "Refused", holds: (call) => call.ending === "refused" },
  "would-deny": { title: "Trial: would deny", holds: (call) => wouldHave(call) === "deny" },
  "would-ask": { title: "Trial: would ask", holds: (call) => wouldHave(call) === "ask" },
  asked: { title: "Asked a person", holds: (call) => call.asked },
  failed: { title: "Other errors", holds: (call) => call.ending === "failed" },
  open: { title: "No result", holds: (call) => call.ending === "open" },
  replayed: { title: "Replayed, not run", holds: (call) => call.replayed },
};

/** @typedef {{title: string, of: (call: Call, zone: string) => string[]}} Facet */

/** @type {(title: string, of: (call: Call, zone: string) => Maybe | undefined) => Facet} */
const single = (title, of) => ({ title, of: (call, zone) => [of(call, zone) ?? ""] });

/** @type {Record<string, Facet>} By their names in the address. An empty value stands for none. */
export const FACETS = {
  only: { title: "Only", of: (call) => ["", ...Object.keys(KINDS).filter((kind) => KINDS[kind].holds(call))] },
  user: single("User", (call) => call.user),
  rule: single("Rule", (call) => call.decision?.rule),
  tool: single("Tool", (call) => call.tool),
  outcome: single("Outcome", (call) => call.outcome),
  day: single("Day", (call, zone) => day(call.start, zone)),
  by: single("Answered by", (call) => signer(call.question)),
  repository: single("Repository", (call) => call.repository),
  host: single("Host", (call) => call.host),
  agent: single("Agent", (call) => call.agent),
  subagent: single("Subagent", (call) => call.subagent),
  server: single("Server", (call) => call.server),
  cwd: single("Folder", (call) => call.cwd),
  session: single("Session", sessionOf),
};

/** @type {Record<string, (call: Call) => string | number>} What calls are sorted by. */
export const ORDERS = {
  time: (call) => call.start,
  user: (call) => call.user ?? "",
  tool: toolOf,
  call: (call) => call.summary,
  rule: (call) => call.decision?.rule ?? "",
  outcome: (call) => call.outcome,
  took: (call) => runOf(call) ?? -1,
  wait: (call) => waitOf(call) ?? call.duration ?? 0,
  session: (call) => call.start,
};
