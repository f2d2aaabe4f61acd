// Finding text as a person types it.

import { visible } from "./text.js";

/** @import { Call, Maybe, Scope } from "./types.js" */

/**
 * Letter case, the form of an accent, spacing and a phone's curly quotes make no difference. An
 * invisible character is found both as it is and as the page spells it.
 * @type {(text: string) => string}
 */
export const folded = (text) =>
  visible(text.replace(/[ \t\r\n\u00a0]+/g, " ")).toLowerCase().normalize("NFC").replace(/[‘’]/g, "'").replace(/[“”]/g, '"');

/** @type {(value: unknown) => string[]} The texts in a JSON value, without JSON's escapes. */
const textsIn = (value) => (value !== null && typeof value === "object" ? Object.values(value).flatMap(textsIn) : [String(value)]);

/** @type {(json: Maybe) => string[]} As it was typed, and as `log --json` prints it. */
const readingsOf = (json) => (json === null ? [] : [...textsIn(JSON.parse(json)), json]);

/** @type {(texts: (Maybe | undefined)[]) => string} No search has a line break, so none spans two texts. */
const haystack = (texts) => texts.flatMap((text) => (text ? [folded(text)] : [])).join("\n");

/** @type {WeakMap<Call, Record<Scope, string>>} */
const haystacks = new WeakMap();

/** @type {(call: Call) => Record<Scope, string>} Under `all` is what no other scope has. */
function haystacksOf(call) {
  const { decision, question } = call;
  const texts = haystacks.get(call) ?? {
    input: haystack([call.summary, ...readingsOf(call.input), ...readingsOf(call.final_input)]),
    paths: haystack(call.paths ?? []),
    result: haystack([call.result]),
    all: haystack([
      call.user, call.tool, call.final_tool, call.server, call.agent, call.subagent, call.host, call.cwd, call.repository,
      call.session, call.outcome, decision?.rule, decision?.reason, question?.by, question?.unverified_login, question?.comment, question?.approval_id,
      ...call.trail.map((change) => change.reason),
    ]),
  };
  haystacks.set(call, texts);
  return texts;
}

/** @type {(call: Call, needle: string) => Record<Scope, boolean>} `needle` is folded. */
export function hitsIn(call, needle) {
  const texts = haystacksOf(call);
  const [input, paths, result] = [texts.input, texts.paths, texts.result].map((text) => text.includes(needle));
  return { input, paths, result, all: input || paths || result || texts.all.includes(needle) };
}
