// Calls as a file.

import { runOf, waitOf } from "./facets.js";
import { signer, visible, visibleJson } from "./text.js";

/** @import { Call } from "./types.js" */

/** @type {Record<string, (call: Call) => string | number | boolean | string[] | null | undefined>} */
const COLUMNS = {
  time: (call) => new Date(call.start / 1000).toISOString(),
  user: (call) => call.user,
  host: (call) => call.host,
  repository: (call) => call.repository,
  cwd: (call) => call.cwd,
  agent: (call) => call.agent,
  subagent: (call) => call.subagent,
  server: (call) => call.server,
  tool: (call) => call.tool,
  summary: (call) => call.summary,
  paths: (call) => call.paths,
  outcome: (call) => call.outcome,
  effect: (call) => call.decision?.effect,
  enforced: (call) => call.decision?.enforced,
  rule: (call) => call.decision?.rule,
  reason: (call) => call.decision?.reason,
  answer: (call) => call.question?.answer,
  answered_by: (call) => (call.question?.is_claim ? signer(call.question) : call.question?.by),
  unverified_login: (call) => call.question?.unverified_login,
  comment: (call) => call.question?.comment,
  duration_us: (call) => call.duration,
  ran_us: runOf,
  waited_us: waitOf,
  input: (call) => call.input,
  final_tool: (call) => call.final_tool,
  final_input: (call) => call.final_input,
  result: (call) => call.result,
  policy: (call) => call.policy,
  session_id: (call) => call.session,
  runtime: (call) => call.runtime,
  call_id: (call) => call.id,
};

/** @type {(value: unknown) => string} A spreadsheet takes a cell that begins with an apostrophe for text. */
function csvCell(value) {
  const text = Array.isArray(value) ? value.join("\n") : String(value ?? "");
  const guard = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/.test(text) ? "'" : "";
  return `"${guard}${visible(text).replaceAll('"', '""')}"`;
}

/** @type {(calls: Call[]) => string} Without the byte-order mark, Excel would not read it as UTF-8. */
function asCsv(calls) {
  const rows = [Object.keys(COLUMNS), ...calls.map((call) => Object.values(COLUMNS).map((of) => of(call)))];
  return `\ufeff${rows.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("")}`;
}

/** @type {(calls: Call[]) => string} An input goes in as the JSON that it is, so that a long number keeps its digits. */
function asJson(calls) {
  /** @type {(call: Call) => string[]} */
  const fields = (call) =>
    Object.entries(COLUMNS).map(([name, of]) => `"${name}":${name.endsWith("input") ? of(call) : JSON.stringify(of(call) ?? null)}`);
  return `[\n${calls.map((call) => visibleJson(`{${fields(call).join(",")}}`)).join(",\n")}\n]\n`;
}

/** @type {(calls: Call[], format: "csv" | "json") => void} */
export function save(calls, format) {
  const [text, type] = format === "csv" ? [asCsv(calls), "text/csv"] : [asJson(calls), "application/json"];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.download = `calls.${format}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
