// The types that the modules share. Only tsc reads this file.

/** @typedef {string | null} Maybe */

/**
 * The `Row` of row.rs. Times are microseconds, and `start` counts from 1970.
 * @typedef {{
 *   start: number, duration: number | null, runtime: string, id: number, parent: number | null,
 *   session: Maybe, user: Maybe, agent: Maybe, subagent: Maybe, host: Maybe, cwd: Maybe,
 *   repository: Maybe, version: Maybe, server: Maybe, policy: Maybe,
 *   tool: string, summary: string, paths: string[] | null,
 *   outcome: string, ending: "succeeded" | "refused" | "failed" | "open", replayed: boolean,
 *   input: Maybe, final_tool: Maybe, final_input: Maybe, result: Maybe,
 *   decision: {effect: string, rule: Maybe, reason: Maybe, enforced: boolean} | null,
 *   question: {answer: Maybe, by: Maybe, unverified_login?: string, comment: Maybe, waited_us: number | null, approval_id?: string,
 *     is_claim?: boolean, shown?: string} | null,
 *   asked: boolean, trail: {changed: string, reason: string}[],
 *   key?: string, claimed?: {user?: string, start?: number, answer?: string, by?: string},
 * }} Call
 */

/**
 * All that the reader has chosen, and all that the address holds.
 * @typedef {object} View
 * @property {string} search
 * @property {Scope} scope
 * @property {boolean} inside Whether a server also looks inside words, which is slow.
 * @property {Record<string, string[]>} filters A call needs one of the values of each facet.
 * @property {string} from The first day, as 2026-03-31, or empty.
 * @property {string} to The last day.
 * @property {string} sort The name of an order, with `-` before it to descend.
 * @property {string} zone
 * @property {number} page From 1.
 * @property {string} call The key of the call that is open, or empty.
 * @property {string} before On a server, only the calls with lower keys are searched. Or empty.
 */

/** @typedef {"all" | "input" | "paths" | "result"} Scope */
/** @typedef {{value: string, calls: number, refused: number, time: number}} Tally */
/** @typedef {{call: Call, depth: number, isParallel: boolean}} Row */

/**
 * @typedef {object} Answer
 * @property {number | null} all How many calls the source has, if it knows.
 * @property {number} matching
 * @property {number} page The one that has the view's call, or else the nearest to the view's.
 * @property {Row[]} rows Those of that page.
 * @property {Record<string, Tally[]>} tallies For each facet, under all filters but its own.
 * @property {Record<Scope, number> | null} hits How many calls the search finds in each scope.
 * @property {number} longest The duration at which the bars end.
 * @property {Reach} [reach] Only from a source that does not look at all calls at once.
 */

/**
 * @typedef {object} Reach
 * @property {string} before Where the search began.
 * @property {Maybe} earlier The `before` that goes on, if the search stopped early.
 * @property {number | null} backTo The time at which it stopped.
 * @property {boolean} areTalliesPartial Whether a search without one of the filters stopped early.
 */

/**
 * Where the calls come from. The rest of the page knows no more of them than this.
 * @typedef {object} Source
 * @property {(view: View, preview?: (first: Answer) => void) => Promise<Answer>} query A slow source may show its first page ahead.
 * @property {(view: View) => Promise<Call[]>} matching All pages, in order.
 */

/** @typedef {(change: Partial<View>, how?: {replace: boolean}) => void} Navigate */

/**
 * What the page shows of `report --json`.
 * @typedef {{
 *   lost_events: number, damaged_lines: {count: number}, cost: number | null,
 *   total_time_us: number, waiting_for_people: {total_us: number},
 *   parked_questions?: {withdrawn: number, expired: number, people: {by: Maybe, unverified_login?: string, approved: number, declined: number}[]},
 *   models: {model: string, input_tokens: number, output_tokens: number}[],
 *   always_approved?: {rule: string, approvals: number}[],
 * }} Report
 * @typedef {{made: number, selection: {journals: string[], filters: string[]}, notice: Maybe, report: Report}} About
 */

export {};
