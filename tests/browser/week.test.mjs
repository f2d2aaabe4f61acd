// The questions of three readers about 10,000 calls. The answers are counted beside the page.

import assert from "node:assert/strict";
import { it } from "node:test";
import { DAY, journalOf, pageOf, teamWeek } from "./journals.mjs";
import { inEachBrowser } from "./rig.mjs";

const CALLS = teamWeek(10_000);
const WEEK = pageOf("week", journalOf(CALLS));

inEachBrowser((open) => {
  it("a lead learns whose calls a rule on trial would deny", async (t) => {
    const reader = await open(t, WEEK);
    t.diagnostic(`drawn ${Math.round(await reader.page.evaluate(() => performance.now()))} ms after the navigation began`);
    assert.deepEqual([await reader.count(), (await reader.rows()).length], [10_000, 100]);
    await reader.press("#totals", "Trial: would deny");
    const flagged = CALLS.filter((call) => call.trial === "deny");
    assert.deepEqual((await reader.texts("[data-facet=rule] td")).slice(0, 2), ["no-deleting", String(flagged.length)]);
    assert.deepEqual((await reader.texts("[data-facet=user] td")).slice(0, 2), ["ann", String(flagged.filter((call) => call.user === "ann").length)]);
  });

  it("an auditor learns who touched a file on one day, and saves all the rows", async (t) => {
    const reader = await open(t, WEEK);
    const began = performance.now();
    await reader.search("payments/refunds.rs");
    t.diagnostic(`the first search took ${Math.round(performance.now() - began)} ms`);
    await reader.press("#scopes", "Paths");
    const touching = CALLS.filter((call) => JSON.stringify(call.input).includes("payments/refunds.rs"));
    assert.ok(touching.length > 100);
    assert.equal(JSON.parse(await reader.save("JSON")).length, touching.length);
    await reader.choose("day", "2026-03-04");
    await reader.choose("tool", "bash");
    const deleting = touching.filter((call) => call.tool === "bash" && Math.floor(call.at / DAY) === 1);
    assert.deepEqual(await reader.texts("#rows .user small"), deleting.toReversed().map((call) => call.place?.host));
  });

  it("an engineer finds the slowest call, and sends a link to an old one", async (t) => {
    const reader = await open(t, WEEK);
    await reader.press("#sorts", "Slowest");
    const slowest = Math.max(...CALLS.filter((call) => !call.wait).map((call) => call.took));
    assert.equal((await reader.texts("#rows .took"))[0], `${(slowest / 1000).toFixed(1)} s`);
    await reader.press("#pages", "Next");
    assert.deepEqual(await reader.texts("#pages span"), ["101 to 200 of 10,000"]);

    const colleague = await open(t, `${WEEK}#call=run-1234`);
    assert.match((await colleague.texts("#rows [open] .detail"))[0], /call 1234/);
    const top = await colleague.page.$eval("#rows [open]", (row) => row.getBoundingClientRect().top);
    assert.ok(top >= 0 && top < 900, `${top}`);
  });
});
