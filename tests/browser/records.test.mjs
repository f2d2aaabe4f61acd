// The record's page on a team's server.

import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { after, before, describe, it } from "node:test";
import { gzipSync } from "node:zlib";
import { laptopOf, tokenOf } from "./inbox-rig.mjs";
import { DAY, journalOf } from "./journals.mjs";
import { Reader, launch } from "./rig.mjs";
import { PHONE, press, startTeam } from "./serve-rig.mjs";

/** @import { TestContext } from "node:test" */
/** @import { Browser } from "puppeteer-core" */
/** @import { Call } from "./journals.mjs" */

const MARKUP = "</script><script>alert(1)</script><!--<img src=x onerror=alert(2)></select>";
const PLACE = { host: "build-7", cwd: "/srv/shop", repository: "example.org/acme/shop", subagent: "Explore" };
const HOUR = DAY / 24;

/** @type {Call[]} The first is at 10:00 UTC on 3 March 2026. */
const ANNS = [
  { tool: "bash", input: { command: "terraform apply" }, at: 0, took: 9000, wait: 4000, rule: "deploys", place: PLACE, agent: "codex" },
  { tool: "read", input: { path: "docs/PaymentService.md" }, at: 6 * HOUR, took: 5, result: "quota exceeded", replayed: true },
  { tool: "read", input: { path: ".env" }, at: DAY, took: 1, error: "denied", rule: "secrets" },
  { tool: "query", server: "db", input: { sql: "SELECT 1" }, at: DAY + 1, took: 70, error: "timed_out", trial: "deny" },
];
/** @type {Call[]} */
const EVES = [
  {
    tool: MARKUP, input: { [MARKUP]: "a\u202eb\0c" }, user: MARKUP, session: MARKUP, rule: MARKUP, place: { host: MARKUP },
    result: MARKUP, error: "denied", at: 2 * DAY, took: 1,
  },
  { tool: "bash", input: { command: "=1+1" }, at: 2 * DAY + 1, took: 1, trial: "ask" },
];

/** @type {(lines: string[]) => string[]} */
function chained(lines) {
  const chain = randomBytes(8).toString("hex");
  let hash = "0".repeat(32);
  return lines.map((line, at) => {
    const hashed = `${line.slice(0, -1)},"chain":"${chain}:${at + 1}:${hash}:`;
    hash = createHash("sha256").update(hashed).digest("hex").slice(0, 32);
    return `${hashed}${hash}"}\n`;
  });
}

/** Waits for the server's answer before it reads the page. */
class Auditor extends Reader {
  /** @type {Reader["texts"]} */
  texts = async (selector) => {
    await this.page.waitForSelector("body[aria-busy=false]");
    return this.page.$$eval(selector, (nodes) => nodes.map((node) => node.textContent ?? ""));
  };

  /** @type {(view: string) => Promise<string[]>} Opens an address anew, and gives the rows. */
  async visit(view) {
    const address = new URL(`/records${view}`, this.page.url()).href;
    await this.page.goto("about:blank");
    await this.page.goto(address);
    return this.rows();
  }
}

/** @type {(t: TestContext, browser: Browser, journals: Record<string, Call[]>) => Promise<Auditor>} Each journal is a CI machine's. */
async function serve(t, browser, journals) {
  const team = await startTeam(t, { keys: 'keep_for = "36500d"' });
  const page = await team.logIn(browser, "audrey", { path: "/tokens" });
  for (const [name, calls] of Object.entries(journals)) {
    await page.goto(`${team.url}/tokens`);
    await page.type("[name=name]", name);
    await press(page, "form[action='/tokens'] button");
    const headers = { authorization: `Bearer ${await page.$eval("#token", (node) => node.textContent)}` };
    const lines = chained(journalOf(calls).trimEnd().split("\n"));
    while (lines.length > 0) {
      const response = await fetch(`${team.url}/api/v1/records`, { method: "POST", headers, body: gzipSync(lines.splice(0, 200).join("")) });
      assert.equal(response.status, 200, await response.text());
    }
  }
  /** @type {string[]} */
  const faults = [];
  page.on("console", (message) => message.text().includes("401") || faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("dialog", (dialog) => (faults.push(dialog.message()), dialog.dismiss()));
  t.after(() => assert.deepEqual(faults, []));
  await press(page, "a[href='/records']");
  return new Auditor(page);
}

for (const name of /** @type {const} */ (["chromium", "firefox"])) {
  describe(`the server's record in ${name}`, () => {
    /** @type {Browser} */
    let browser;
    before(async () => (browser = await launch(name)));
    after(() => browser.close());

    it("searches everybody's calls, and each figure is a filter that gives as many", async (t) => {
      const auditor = await serve(t, browser, { ann: ANNS, eve: EVES });
      assert.equal(await auditor.count(), 6);
      assert.deepEqual(await auditor.texts("#reach"), [""]);
      assert.deepEqual(await auditor.search("TERRAFORM app"), ["terraform apply"]);
      assert.deepEqual(await auditor.search("service.md"), ["docs/PaymentService.md"]);
      assert.deepEqual(await auditor.search("quota exceeded"), ["docs/PaymentService.md"]);
      await auditor.press("#scopes", "Paths");
      assert.match((await auditor.texts("#nothing"))[0], /No call has/);
      await auditor.search("ervice");
      assert.match((await auditor.texts("#nothing"))[0], /press “Inside words”/);
      await auditor.press("#scopes", "Inside words");
      assert.deepEqual(await auditor.rows(), ["docs/PaymentService.md"]);
      await auditor.press("#chosen", "Clear all");

      // The server and the page each work out a call's facets, and must agree.
      const figures = "#totals button:not(:first-child), #tables td:first-child button";
      const tables = await auditor.texts("#tables, #totals");
      const all = await auditor.page.$$eval(figures, (buttons) => buttons.map((button) =>
        [button.getAttribute("data-key") ?? "", (button.querySelector("b") ?? button.parentElement?.nextElementSibling)?.textContent ?? ""]));
      assert.equal(new Set(all.map(([key]) => key.split(" ")[0])).size, 14);
      for (const [key, calls] of all) {
        const toggle = () => auditor.page.$$eval(figures, (buttons, key) =>
          /** @type {HTMLElement} */ (buttons.find((button) => button.getAttribute("data-key") === key)).click(), key);
        await toggle();
        assert.equal(await auditor.count(), Number(calls), key);
        await toggle();
        assert.deepEqual(await auditor.texts("#tables, #totals"), tables);
      }
      await auditor.choose("user", "ci:ann");
      await auditor.choose("user", "ci:eve");
      assert.equal(await auditor.count(), 6);
      assert.deepEqual(await auditor.visit("#day=2026-03-03&zone=Asia/Tokyo"), ["terraform apply"]);
      assert.deepEqual(await auditor.visit("#from=2026-03-04&to=2026-03-04&zone=Asia/Tokyo&tool=read"), [".env", "docs/PaymentService.md"]);
      assert.deepEqual(await auditor.visit("#day=2026-13-45&before=x&call=y"), []);
    });

    it("shows hostile text as text and a claim as a claim, also on a phone", async (t) => {
      const auditor = await serve(t, browser, { ann: ANNS, eve: EVES });
      await auditor.page.setViewport(PHONE);
      assert.equal((await auditor.search(MARKUP)).length, 1);
      await auditor.page.click("#rows summary");
      const [detail] = await auditor.texts(".detail");
      assert.ok(detail.includes(String.raw`a\u{202e}b\u{0}c`) && detail.includes(`login ${MARKUP}`), detail);
      assert.equal(await auditor.page.$("body :is(img, script)"), null);
      assert.equal(await auditor.page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth), 0);
      await auditor.search("terraform");
      assert.match((await auditor.texts("#rows .rule"))[0], /answered by \(the laptop's claim\) maria/);

      await auditor.page.evaluate(() => fetch("/logout", { method: "POST", redirect: "manual" }).then(() => {}));
      await auditor.search("read");
      assert.match((await auditor.texts("#nothing"))[0], /login has ended/);
      assert.equal(await auditor.page.$eval("#list", (list) => list.checkVisibility()), false);
    });

    it("takes a real hook's approved call for the one that was asked about", async (t) => {
      const team = await startTeam(t);
      const laptop = laptopOf(t, team.url, await tokenOf(await team.logIn(browser, "ann"), team.url));
      const command = `API_TOKEN=ghp_${"a1B2".repeat(9)} make | tee café.log`;
      const page = await team.logIn(browser, "maria", { path: laptop.park(command) });
      await press(page, "button[value=approve]");
      laptop.send(command);
      await page.waitForFunction(async () => (await (await fetch("/records/calls?search=maria")).json()).calls.length > 0, { polling: 200 });
      const auditor = new Auditor(page);
      await auditor.visit("#search=maria");
      assert.match((await auditor.texts("#rows .rule"))[0], /answered by maria@example\.org$/);
    });

    it("says how far back it has looked, and reaches the oldest call", async (t) => {
      const many = Array.from({ length: 1150 }, (_, at) => ({ tool: "bash", input: { command: `make step${at}` }, at: at * 60_000, took: 1 + at % 500 }));
      const auditor = await serve(t, browser, { ann: many });
      assert.deepEqual(await auditor.texts("#count"), ["1,000 calls so far"]);
      assert.match((await auditor.texts("#reach"))[0], /back to 2026-03-03 12:29:00 UTC.*cover only these 1,000/);
      await auditor.press("#pages", "Next");
      assert.equal((await auditor.rows())[0], "make step1049");
      await auditor.press("#sorts", "Slowest");
      assert.deepEqual((await auditor.rows()).slice(0, 2), ["make step999", "make step499"]);
      await auditor.press("#reach", "Earlier calls");
      assert.deepEqual([await auditor.count(), (await auditor.rows())[0]], [150, "make step149"]);
      assert.match((await auditor.texts("#reach"))[0], /^Later calls are left out/);

      await auditor.search("step7");
      assert.equal(await auditor.count(), 111, "a new search begins at the latest call");

      await auditor.search("make");
      await auditor.texts("#count");
      const saved = await auditor.page.evaluate(() => new Promise((done) => {
        URL.createObjectURL = (file) => (done(/** @type {Blob} */ (file).text()), "#");
        HTMLAnchorElement.prototype.click = () => {};
        document.getElementById("json")?.click();
      }));
      assert.equal(new Set(JSON.parse(saved).map((/** @type {{summary: string}} */ call) => call.summary)).size, 1150);

      await auditor.visit("#search=step42&sort=time");
      await auditor.page.click("#rows summary");
      await auditor.visit(await auditor.page.$eval(".links a", (link) => link.hash));
      assert.deepEqual(await auditor.texts("#rows [open] .what code"), ["make step42"]);
    });
  });
}
