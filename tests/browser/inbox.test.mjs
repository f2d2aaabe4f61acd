// The inbox of `tower-tool serve`: real agents ask, and managers answer in real browsers.

import assert from "node:assert/strict";
import fs from "node:fs";
import { after, before, describe, it } from "node:test";
import { agentOf, laptopOf, tokenOf } from "./inbox-rig.mjs";
import { launch } from "./rig.mjs";
import { PHONE, press, startTeam } from "./serve-rig.mjs";

/** @import { Browser, Page } from "puppeteer-core" */

/** @type {(page: Page, selector: string) => Promise<string>} */
const textOf = (page, selector) => page.$eval(selector, (node) => node.textContent ?? "");

/** @type {(page: Page, selector: string, text: string) => Promise<unknown>} */
const untilItSays = (page, selector, text) =>
  page.waitForFunction((selector, text) => document.querySelector(selector)?.textContent?.includes(text), { polling: 100 }, selector, text);

/** @type {(page: Page) => Promise<void>} */
async function assertFits(page) {
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth), 0);
}

for (const name of /** @type {const} */ (["chromium", "firefox"])) {
  describe(name, () => {
    /** @type {Browser} */
    let browser;
    before(async () => (browser = await launch(name)));
    after(() => browser.close());

    const agentName = name === "chromium" ? "claude" : "codex";
    it(`a call of ${agentName} is parked, a manager approves it on a phone, and the next try runs once`, async (t) => {
      const team = await startTeam(t);
      const agent = await agentOf(t, agentName, team.url, await tokenOf(await team.logIn(browser, "ann"), team.url));
      const maria = await team.logIn(browser, "maria", { viewport: PHONE });
      await untilItSays(maria, "#waiting", "Nothing waits");
      await maria.evaluate(() => (document.body.dataset.loaded = "once"));

      const release = "echo released | tee -a releases.txt";
      const [, parked] = await agent.run("git status", release);
      assert.ok(!fs.existsSync(agent.file("releases.txt")), parked);
      await untilItSays(maria, "#waiting", release);
      assert.equal(await maria.evaluate(() => document.body.dataset.loaded), "once");
      assert.match(await maria.title(), /^\(1\) /);
      await assertFits(maria);

      await press(maria, "#waiting a");
      assert.ok(parked.includes(maria.url()), parked);
      assert.match(await textOf(maria, "#origin"), /ann@example\.org.*ann-laptop.*example\.org\/acme\/shop/);
      assert.match(await textOf(maria, "#reasons"), /a release needs a second person/);
      await untilItSays(maria, "#recent", "git status");
      assert.equal(await textOf(maria, "pre.command"), `${release}\n`);
      await assertFits(maria);
      await press(maria, "button[value=approve]");
      assert.match(await textOf(maria, "#status"), /^Approved by maria@example\.org/);

      const [, again] = await agent.run(release, release);
      assert.equal(fs.readFileSync(agent.file("releases.txt"), "utf8"), "released\n");
      assert.match(again, /needs approval/);
      await untilItSays(maria, "#status", "The call has run");
      assert.match(await agent.log(), /\[approved by maria@example\.org\] {2}\[approval/);
    });

    it("tells a manager who is typing that another has answered, and leaves their words alone", async (t) => {
      const team = await startTeam(t);
      const max = await team.logIn(browser, "max");
      const laptop = laptopOf(t, team.url, await tokenOf(await team.logIn(browser, "ann"), team.url));
      const path = laptop.park("tee a");
      const maria = await team.logIn(browser, "maria", { viewport: PHONE, path });
      await maria.click("#decline summary");
      await maria.type("[name=message]", "Not on a");

      await max.goto(team.url + path);
      await press(max, "button[value=approve]");
      await maria.bringToFront();
      await untilItSays(maria, "#status", "Approved by max@example.org");
      assert.ok(await (await maria.$("#status"))?.isIntersectingViewport());
      await maria.keyboard.type(" Friday");
      assert.equal(await maria.$eval("textarea[name=message]", (field) => field.value), "Not on a Friday");
      await press(maria, "button[value=decline]");
      assert.match(await textOf(maria, "[role=alert]"), /not recorded.*Approved by max@example\.org/);
    });

    it("edits a command of several lines, with scripts turned off where the browser can", async (t) => {
      const team = await startTeam(t);
      const laptop = laptopOf(t, team.url, await tokenOf(await team.logIn(browser, "ann"), team.url));
      const command = "\ntee a <<'E'\n\t\"é\" &amp; </textarea>\r\u202e\nE\nls";
      const path = laptop.park(command);
      const maria = await team.logIn(browser, "maria", { viewport: PHONE });
      if (name === "chromium") await maria.setJavaScriptEnabled(false);
      await maria.goto(team.url + path);
      await maria.click("#edit summary");
      assert.equal(await (await maria.$("button[value=approve]"))?.boundingBox(), null);
      await maria.$eval("#edit textarea", (field) => (field.focus(), field.setSelectionRange(1000, 1000)));
      await maria.keyboard.type(" -l\npwd");
      await press(maria, "button[value=edit]");
      assert.deepEqual(JSON.parse(laptop.send(command).stdout).hookSpecificOutput.updatedInput, { command: `${command} -l\npwd` });
    });

    it("keeps the end of a padded command in sight, and a long word within a phone's width", async (t) => {
      const team = await startTeam(t);
      const laptop = laptopOf(t, team.url, await tokenOf(await team.logIn(browser, "ann"), team.url));
      const path = laptop.park(`tee ${"a".repeat(200)}${" ".repeat(9000)};${"\n".repeat(900)}echo '<img src=x>' the-end`);
      const maria = await team.logIn(browser, "maria", { viewport: PHONE });
      await assertFits(maria);
      await maria.goto(team.url + path);
      await assertFits(maria);
      const box = await maria.$eval("pre.command", (pre) => ({ height: pre.clientHeight, hidden: pre.scrollHeight - pre.clientHeight }));
      assert.ok(box.height < PHONE.height / 2 && box.hidden === 0, JSON.stringify(box));
      assert.match(await textOf(maria, "pre.command"), /9000 spaces;\n899 blank lines\necho '<img src=x>' the-end/);
    });

    it("says when the list is no longer kept up to date", async (t) => {
      const team = await startTeam(t);
      const maria = await team.logIn(browser, "maria");
      await maria.browserContext().deleteCookie(...await maria.browserContext().cookies());
      await untilItSays(maria, "#offline", "logged out");
    });
  });
}
