// The types that the modules share. Only tsc reads this file.

/** @typedef {string | null} Maybe */

/**
 * The `Row` of row.rs. Times are microseconds, and `start` counts from 1970.
 * @typedef {{
 *   start: number, duration: number | null, runtime: string, id: number, parent: number | null,
 *   session: Maybe, user: Maybe, agent: Maybe, subagent: Maybe, host: Maybe, cwd: Maybe,
 *   repository: Maybe, version: Maybe, server: Maybe, policy: Maybe,
 *   tool: string, summary: string, paths: string[],
 *   outcome: string, ending: "succeeded" | "refused" | "failed" | "open", replayed: boolean,
 *   input: Maybe, final_tool: Maybe, final_input: Maybe, result: Maybe,
 *   decision: {effect: string, rule: Maybe, reason: Maybe, enforced: boolean} | null,
 *   question: {answer: Maybe, by: Maybe, unverified_login?: string, comment: Maybe, waited_us: number | null, approval_id?: string} | null,
 *   asked: boolean, trail: {changed: string, reason: string}[],
 * }} Call
 */

/**
 * All that the reader has chosen, and all that the address holds.
 * @typedef {object} View
 * @property {string} search
 * @property {Scope} scope
 * @property {Record<string, string[]>} filters A call needs one of the values of each facet.
 * @property {string} from The first day, as 2026-03-31, or empty.
 * @property {string} to The last day.
 * @property {string} sort The name of an order, with `-` before it to descend.
 * @property {string} zone
 * @property {number} page From 1.
 * @property {string} call The key of the call that is open, or empty.
 */

/** @typedef {"all" | "input" | "paths" | "result"} Scope */
/** @typedef {{value: string, calls: number, refused: number, time: number}} Tally */
/** @typedef {{call: Call, depth: number, isParallel: boolean}} Row */

/**
 * @typedef {object} Answer
 * @property {number} all How many calls the source has.
 * @property {number} matching
 * @property {number} page The one that has the view's call, or else the nearest to the view's.
 * @property {Row[]} rows Those of that page.
 * @property {Record<string, Tally[]>} tallies For each facet, under all filters but its own.
 * @property {Record<Scope, number>} hits How many calls the search finds in each scope.
 */

/**
 * Where the calls come from. The rest of the page knows no more of them than this.
 * @typedef {object} Source
 * @property {(view: View) => Promise<Answer>} query
 * @property {(view: View) => Promise<Call[]>} matching All pages, in order.
 * @property {{first: number, last: number} | null} period
 * @property {number} longest The duration at which the bars end.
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
