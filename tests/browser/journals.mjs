// Made-up journals, and the page of any journal.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

/**
 * Times are milliseconds from 10:00 UTC on 3 March 2026. `wait` is the part of `took` that a person
 * needed, and with `"unknown"` an agent asked and did not say. With `login`, that account has only named the person.
 * @typedef {{
 *   tool: string, input: object, at: number, took: number, user?: string, session?: string, server?: string,
 *   agent?: string, place?: {host?: string, cwd?: string, repository?: string, subagent?: string},
 *   parent?: number, wait?: number | "unknown", rule?: string, trial?: "ask" | "deny", error?: string,
 *   result?: string, rewritten?: object, replayed?: boolean, parked?: {event: string, answer?: string, by?: string}[],
 *   login?: string,
 * }} Call
 */

export const DAY = 86_400_000;

export const FOLDER = mkdtempSync(join(tmpdir(), "page-"));
process.on("exit", () => rmSync(FOLDER, { recursive: true }));

/** @type {(call: Call, id: number) => string[]} */
function linesOf(call, id) {
  const { tool, input, at, took, wait, rule, error, rewritten } = call;
  /** @type {(after: number, event: string, data: object, more?: object) => string} */
  const line = (after, event, data, more) => JSON.stringify({
    v: 1, runtime: "run", seq: id, time: new Date(Date.UTC(2026, 2, 3, 10) + at + after), event,
    call_id: id, parent_id: call.parent, session_id: call.session ?? "chat-1",
    principal_id: call.user ?? "ann", data: { tool, ...data }, ...more,
  });
  const lines = [line(0, "tool.requested", { input, server: call.server }, { agent: call.agent, version: "0.1.0", ...call.place })];
  for (const [n, { event, ...data }] of (call.parked ?? []).entries()) {
    lines.push(line(0, event, { approval_id: `${id}-${n}`, ...data }, { runtime: `store-${id}-${n}`, call_id: undefined }));
  }
  const waited = typeof wait === "number" ? wait : 0;
  if (wait) {
    const answer = error === "declined" ? "declined" : "once";
    lines.push(line(0, "approval.requested", { reason: "it needs a look", rule }));
    const how = wait === "unknown" ? { waited_us: took * 1000, includes_run: true } : { waited_us: wait * 1000, by: "maria", unverified_login: call.login };
    lines.push(line(waited, "approval.resolved", { answer, ...how }));
  }
  if (error === "denied" || error === "declined") {
    lines.push(line(waited, "permission.denied", { rule, reason: "it is not allowed" }));
  } else {
    lines.push(line(waited, "permission.granted", { rule, unenforced: call.trial }));
    lines.push(line(waited, "tool.started", { input: rewritten ?? input }));
  }
  const output = { content: [{ type: "text", text: call.result ?? "done" }] };
  const ending = { duration_us: took * 1000, trail: rewritten ? [{ changed: "input", reason: "made safe" }] : [] };
  if (call.replayed) ending.trail.push({ changed: "replayed", reason: "it has run before" });
  return lines.concat(error
    ? line(took, "tool.failed", { ...ending, kind: error, error: output })
    : line(took, "tool.finished", { ...ending, output }));
}

/** @type {(calls: Call[]) => string} Each call's id is its index. */
export const journalOf = (calls) => calls.flatMap(linesOf).map((line) => `${line}\n`).join("");

/** @type {(...words: string[]) => string} Runs the command in `FOLDER`. */
export const towerTool = (...words) =>
  execFileSync(process.env.TOWER_TOOL ?? "tower-tool", words, { cwd: FOLDER, encoding: "utf8", maxBuffer: 64 << 20 });

/** @type {(name: string, journal: string, ...flags: string[]) => string} Gives the address of the page. */
export function pageOf(name, journal, ...flags) {
  writeFileSync(join(FOLDER, `${name}.jsonl`), journal);
  towerTool("report", `${name}.jsonl`, "--html", `${name}.html`, ...flags);
  return pathToFileURL(join(FOLDER, `${name}.html`)).href;
}

/** @type {(length: number) => Call[]} Five days of a team of five, the same each time. */
export function teamWeek(length) {
  let seed = 7;
  /** @type {(below: number) => number} */
  const random = (below) => (seed = (seed * 48_271) % 2_147_483_647) % below;
  /** @type {<T>(all: T[]) => T} */
  const pick = (all) => all[random(all.length)];
  /** @type {(command: string, took: number, more?: Partial<Call>) => Omit<Call, "at">} */
  const bash = (command, took, more) => ({ tool: "bash", input: { command }, took, ...more });
  return Array.from({ length }, (_, n) => {
    const user = pick(["ann", "ann", "bo", "chidi", "dana", "émile"]);
    const project = user === "bo" ? "billing" : "shop";
    const cwd = `/home/${user}/${project}`;
    const file = `src/${pick(["cart", "orders", "payments"])}/${pick(["model", "routes", "totals", "refunds"])}.rs`;
    /** @type {Omit<Call, "at">[]} */
    const usual = [
      { tool: "read", input: { file_path: `${cwd}/${file}` }, took: 3 + random(9), rule: "read-only/tools", result: "use crate::totals;\n".repeat(25) },
      { tool: "edit", input: { file_path: `${cwd}/${file}`, old_string: "a", new_string: "b" }, took: 10 + random(30), rule: "edits" },
      { tool: "search", input: { pattern: "fn total", path: "src" }, took: 20 + random(90), rule: "read-only/tools", result: `${file}:12` },
      bash("cargo test --workspace 2>&1 | tail -n 20", 2500 + random(40_000), { rule: "cargo", error: random(4) ? undefined : "failed" }),
      bash("git status --short", 30 + random(40), { rule: "read-only/git" }),
    ];
    /** @type {Omit<Call, "at">[]} */
    const rare = [
      bash("cat .env", 1, { rule: "secrets/dotenv", error: "denied" }),
      bash(`rm ${file}`, 9, { rule: "no-deleting", trial: "deny" }),
      bash("git push origin main", 95_000, { rule: "git/push", wait: 93_000 }),
      bash("terraform apply", 41_000, { rule: "cloud/apply", wait: 41_000, error: "declined" }),
      bash("make release", 12_000, { rule: "default", wait: "unknown" }),
      { tool: "create_issue", server: "github", input: { repo: project, title: "Totals are off by a cent" }, took: 640, rule: "default", trial: "ask" },
    ];
    const day = Math.floor((5 * n) / length);
    return {
      ...pick(random(4) ? usual : rare), user, agent: user === "dana" ? "codex" : "claude", session: `${user}-${day + 1}`,
      at: day * DAY + Math.floor((((5 * n) % length) / length) * DAY / 3) + random(2000),
      place: { host: `${user}-laptop`, cwd, repository: `example.org/acme/${project}`, subagent: random(15) ? undefined : "Explore" },
    };
  });
}
