// What the page shows and does, on small made-up journals.

import assert from "node:assert/strict";
import { realpathSync } from "node:fs";
import { join } from "node:path";
import { it } from "node:test";
import { DAY, FOLDER, journalOf, pageOf } from "./journals.mjs";
import { inEachBrowser } from "./rig.mjs";

/** @import { Call } from "./journals.mjs" */
/** @import { Open, Reader } from "./rig.mjs" */

const DEEP = `${"a-folder-with-a-long-name/".repeat(12)}invoice.rs`;
const PLACE = { host: "build-7", cwd: "/srv/shop", repository: "example.org/acme/shop", subagent: "Explore" };

/** @type {Call[]} */
const CALLS = [
  { tool: "read", input: { path: "src/main.rs" }, at: 0, took: 8, result: "mod invoice; // invoice.rs" },
  { tool: "grep", input: { pattern: "TODO", path: "src" }, at: 1, took: 900 },
  { tool: "read", input: { path: ".env" }, at: 950, took: 1, error: "denied", rule: "secrets" },
  { tool: "task", input: { goal: "fix the test" }, at: 1100, took: 2000 },
  { tool: "bash", input: { command: "cargo build" }, at: 3 * DAY, took: 2500, session: "chat-2", user: "bo", place: PLACE },
  { tool: "bash", input: { command: "git push" }, at: 1200, took: 1900, wait: 1800, parent: 3, rule: "pushes" },
  { tool: "bash", input: { command: "rm invoice.rs" }, at: 3 * DAY + 5000, took: 3, trial: "deny", rule: "no-rm" },
  { tool: "bash", input: { command: "make release" }, at: 3 * DAY + 6000, took: 60_000, wait: "unknown" },
  { tool: "query", server: "db", input: { sql: "SELECT 1" }, rewritten: { sql: "SELECT 1 LIMIT 9" }, at: DAY, took: 70, error: "timed_out" },
  { tool: "write", input: { content: "a line\n".repeat(9000), file_path: DEEP }, at: DAY + 1000, took: 5 },
  { tool: "bash", input: { command: String.raw`git commit -m "Fix C:\new\invoice.rs" -m 'café'` }, at: DAY + 2000, took: 5 },
  { tool: "read", input: { path: "re\u0301sume\u0301.md" }, at: DAY + 3000, took: 5 },
];
const SAMPLE = pageOf("sample", journalOf(CALLS));

const MARKUP = "</script><script>alert(1)</script><!--<img src=x onerror=alert(2)></select>";
const HIDDEN = "a\u202eb\u001b[2J\u200bc\r";
const WORDS = "می\u200cخواهم 👩🏽\u200d💻 कृपया";
const FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1"];
const ODD = pageOf("odd", journalOf([
  {
    tool: MARKUP, input: { [MARKUP]: MARKUP }, user: MARKUP, session: MARKUP, rule: MARKUP, place: { host: MARKUP },
    result: `${HIDDEN} ${WORDS}`, error: "denied", at: 9000, took: 1,
  },
  { tool: "bash", input: { command: HIDDEN }, user: "__proto__", at: 8000, took: 1 },
  { tool: "x".repeat(400), input: { ["k".repeat(400)]: "v".repeat(400) }, user: "u".repeat(400), at: 7000, took: 1 },
  ...FORMULAS.map((command, at) => ({ tool: "formula", input: { command }, user: command, result: 'a,"b"\nc', at, took: 1 })),
]));

/** @type {(reader: Reader, words: string) => Promise<string[]>} The cells of the row that shows these words. */
async function cells(reader, words) {
  const at = (await reader.rows()).indexOf(words);
  return reader.texts(`#rows details:nth-of-type(${at + 1}) summary > *`);
}

/** @type {(open: Open, isDark: boolean) => void} */
function fitsAPhone(open, isDark) {
  it("fits a phone, in the system's colours", async (t) => {
    for (const address of [SAMPLE, ODD]) {
      const { page } = await open(t, address, { width: 360, height: 700 });
      await page.click("#summary > summary");
      for (const row of (await page.$$("#rows summary")).slice(0, 3)) await row.click();
      const [overflow, paper, ink] = await page.evaluate(() => {
        const { backgroundColor, color } = getComputedStyle(document.body);
        return [document.documentElement.scrollWidth - innerWidth, ...[backgroundColor, color].map((rgb) => parseInt(rgb.slice(4)))];
      });
      assert.ok(overflow <= 0, `${overflow} pixels too wide`);
      assert.ok((isDark ? ink - paper : paper - ink) > 150);
    }
  });
}

inEachBrowser((open) => fitsAPhone(open, true), { isDark: true });

inEachBrowser((open) => {
  fitsAPhone(open, false);

  it("says in a row when, who, what and by which rule, and marks a trial", async (t) => {
    const reader = await open(t, SAMPLE);
    assert.deepEqual(await cells(reader, "rm invoice.rs"),
      ["2026-03-06 10:00:05", "ann", "bash", "rm invoice.rs", "would deny no-rm", "succeeded", "3 ms"]);
    assert.deepEqual((await cells(reader, "SELECT 1")).slice(2, 6), ["db/query", "SELECT 1", "allow ", "timed out"]);
    assert.deepEqual(await reader.texts(".flagged code"), ["rm invoice.rs"]);
    assert.ok((await reader.rows()).some((words) => words.startsWith("a-folder") && words.endsWith("/invoice.rs")));
  });

  it("filters by its totals and tables", async (t) => {
    const reader = await open(t, SAMPLE);
    await reader.press("#totals", "Refused");
    assert.deepEqual(await reader.rows(), [".env"]);
    await reader.press("#totals", "Trial: would deny");
    assert.deepEqual(await reader.rows(), ["rm invoice.rs"]);
    for (const [facet, value] of [...Object.entries(PLACE), ["user", "bo"], ["session", "chat-2"]]) {
      await reader.press("#chosen", "Clear all");
      await reader.choose(facet, value);
      assert.deepEqual(await reader.rows(), ["cargo build"], facet);
    }
    await reader.press("#chosen", "Session");
    await reader.choose("tool", "read");
    await reader.choose("tool", "grep");
    await reader.choose("day", "2026-03-03");
    assert.deepEqual(await reader.rows(), [".env", "TODO in src", "src/main.rs"]);
    assert.deepEqual(await reader.texts("[data-facet=user] td"), ["ann", "3", "1", "909 ms"]);
  });

  it("sorts, and draws all bars on one stated scale", async (t) => {
    const reader = await open(t, SAMPLE);
    assert.equal((await reader.rows())[0], "make release");
    await reader.press("#headings", "Time");
    assert.equal((await reader.rows())[0], "src/main.rs");
    await reader.press("#sorts", "Slowest");
    assert.deepEqual((await reader.rows()).slice(0, 4), ["cargo build", "goal: fix the test", "TODO in src", "git push"]);
    const widths = await reader.page.$$eval("#rows .bar.run", (bars) => bars.map((bar) => bar.getBoundingClientRect().width));
    assert.deepEqual(widths, widths.toSorted((a, b) => b - a));
    assert.ok(widths[0] > 3 * widths[5]);
    assert.match((await reader.texts("#scale"))[0], /logarithmic scale, from 1 ms to 1m 00s/);
  });

  it("shows a wait as one only if it is known", async (t) => {
    const reader = await open(t, SAMPLE);
    assert.equal((await cells(reader, "git push"))[6], "100 mswait 1.8 s");
    assert.equal((await cells(reader, "make release"))[6], "≤ 1m 00s");
    assert.equal((await reader.texts("#rows .bar.wait")).length, 1);
  });

  it("shows a session with its nested and parallel calls", async (t) => {
    const reader = await open(t, `${SAMPLE}#call=run-5`);
    await reader.press(".detail", "Show it in its session");
    await reader.page.waitForSelector("#rows h3");
    const expected = ["src/main.rs", "TODO in srcin parallel", ".env", "goal: fix the test", "↳ git push"];
    assert.deepEqual((await reader.texts("#rows .what")).slice(0, 5), expected);
    assert.equal(await reader.count(), CALLS.length - 1);
  });

  it("finds text as it is typed", async (t) => {
    const reader = await open(t, SAMPLE);
    for (const text of ['-m "Fix', String.raw`c:\new\INVOICE`, "'café'", "cafe\u0301", "-m  “Fix", "résumé", '"path":".env"', "LIMIT 9"]) {
      assert.equal((await reader.search(text)).length, 1, text);
    }
    await reader.search("invoice.rs");
    assert.deepEqual(await reader.texts("#scopes button"), ["Everything 4", "Input 3", "Paths 2", "Result 1"]);
    await reader.press("#scopes", "Paths");
    assert.deepEqual(await reader.texts("#rows .tool"), ["bash", "write"]);
    assert.deepEqual(await reader.search("nowhere"), []);
    assert.match((await reader.texts("#nothing"))[0], /^No call has/);
  });

  it("keeps a view and a call over Back and reload", async (t) => {
    const reader = await open(t, SAMPLE);
    await reader.choose("tool", "bash");
    await reader.page.type("#search", "git");
    await reader.press("#rows", "2026-03-03");
    const shown = async () => [await reader.count(), await reader.texts("#rows [open] .what")];
    await reader.page.reload();
    assert.deepEqual(await shown(), [2, ["git push"]]);
    assert.equal(await reader.page.$eval("input[type=search]", (field) => field.value), "git");
    for (const count of [2, 5, CALLS.length]) {
      await reader.back();
      assert.deepEqual(await shown(), [count, []]);
    }
  });

  it("makes the best of an address that was edited", async (t) => {
    const reader = await open(t, `${SAMPLE}#sort=constructor&zone=Mars&page=99&scope=%&from=x&call=none`);
    assert.equal((await reader.rows()).length, CALLS.length);
    assert.match((await reader.texts("#nothing"))[0], /not among these/);
  });

  it("states its time zone, and counts days in the one that is chosen", async (t) => {
    const reader = await open(t, SAMPLE);
    assert.equal((await reader.texts("#headings button"))[0], "Time (UTC) ↓");
    await reader.page.select("#zone", "Asia/Tokyo");
    assert.equal((await reader.texts("#rows time"))[0], "2026-03-06 19:00:06");
    const west = await open(t, `${SAMPLE}#zone=Pacific/Pago_Pago&from=2026-03-03&to=2026-03-03`);
    assert.deepEqual([await west.count(), (await west.texts("#rows time"))[0]], [4, "2026-03-03 23:00:03"]);
  });

  it("works by keyboard alone", async (t) => {
    const reader = await open(t, SAMPLE);
    const { keyboard } = reader.page;
    for (const key of /** @type {const} */ (["Tab", "Tab", "Tab", "Enter"])) await keyboard.press(key);
    assert.deepEqual([await reader.rows(), await reader.texts(":focus")], [[".env"], ["Refused1"]]);
    await keyboard.press("Enter");
    await keyboard.type("/select");
    for (const key of /** @type {const} */ (["ArrowDown", "Enter"])) await keyboard.press(key);
    assert.match((await reader.texts("#rows [open] .detail"))[0], /input: made safe.*SELECT 1 LIMIT 9/);
  });

  it("says what it was made from, and when it is empty", async (t) => {
    const narrow = await open(t, pageOf("narrow", journalOf(CALLS), "--user", "ann", "--since", "2026-03-04"));
    const origin = [realpathSync(join(FOLDER, "narrow.jsonl")), "2026-03-04 10:00:00 to 2026-03-06 10:00:06 UTC", "--since 2026-03-04 00:00:00 UTC  --user ann"];
    assert.deepEqual((await narrow.texts("#origin dd")).slice(0, 3), origin);
    const empty = await open(t, pageOf("empty", journalOf(CALLS), "--user", "nobody"));
    assert.match(await empty.page.evaluate(() => document.body.innerText), /--user nobody[^]*There are no calls/);
  });

  it("counts replays, and what became of parked questions", async (t) => {
    const parked = [
      { event: "approval.answered", answer: "once", by: "maria" }, { event: "approval.answered", answer: "declined" },
      { event: "approval.withdrawn" }, { event: "approval.expired" }, { event: "approval.expired" },
    ];
    const reader = await open(t, pageOf("parked", journalOf([{ tool: "refund", input: {}, at: 0, took: 1, replayed: true, parked }])));
    assert.ok((await reader.texts("#totals button")).includes("Replayed, not run1"));
    assert.deepEqual((await reader.texts("#whole tbody tr")).slice(2), ["Questions withdrawn1", "Questions expired2", "maria10", "(unnamed)01"]);
  });

  it("marks an unverified answer wherever it names the person", async (t) => {
    const parked = [{ event: "approval.answered", answer: "once", by: "maria", unverified_login: "ann" }];
    const call = { tool: "refund", input: {}, at: 0, took: 2, wait: 1, login: "ann", parked };
    const reader = await open(t, `${pageOf("unverified", journalOf([call]))}#call=run-0`);
    const [text] = await reader.texts("main");
    assert.doesNotMatch(text.replaceAll("(unverified, login ann) maria", ""), /maria/);
    for (const part of [".detail", "#whole"]) assert.match((await reader.texts(part))[0], /unverified/);
    assert.match(text, /answered by \(unverified/);
  });

  it("keeps recorded text as text", async (t) => {
    const reader = await open(t, `${ODD}#call=run-0`);
    const spelled = String.raw`a\u{202e}b\u{1b}[2J\u{200b}c\u{d}`;
    assert.deepEqual(await reader.texts(".detail pre"), [MARKUP, `${spelled} ${WORDS}`]);
    assert.doesNotMatch((await reader.texts("main"))[0], /[\u202e\u200b\r]/);
    assert.deepEqual([(await reader.texts("img")).length, (await reader.texts("script")).length], [0, 2]);
    assert.equal((await reader.search(String.raw`\u{202e}b`)).length, 2);
    await reader.choose("user", "</script>");
    await reader.page.reload();
    assert.equal(await reader.count(), 1);
  });

  it("saves the filtered rows, in which a formula stays text", async (t) => {
    const reader = await open(t, `${ODD}#tool=formula&sort=time`);
    const saved = JSON.parse(await reader.save("JSON"));
    assert.deepEqual(saved.map((/** @type {Call} */ call) => call.input), FORMULAS.map((command) => ({ command })));
    const csv = await reader.save("CSV");
    const all = [...csv.matchAll(/"((?:[^"]|"")*)"(?:,|\r\n)/g)].map(([, cell]) => cell.replaceAll('""', '"'));
    const width = Object.keys(saved[0]).length;
    /** @type {(name: string) => string[]} */
    const column = (name) => all.filter((_, at) => at >= width && all[at % width] === name);
    assert.deepEqual(column("summary"), ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "'\t=1", String.raw`'\u{d}=1`, "' =1"]);
    assert.deepEqual(column("result"), FORMULAS.map(() => 'a,"b"\nc'));
    assert.ok(csv.startsWith("\ufeff") && all.every((cell) => !/^[=+\-@\t\r]/.test(cell)));

    await reader.press("#chosen", "Clear all");
    const json = await reader.save("JSON");
    assert.ok(!json.includes("\u202e") && JSON.parse(json).at(-2).input.command === HIDDEN);
  });
});
