// Logging in to `tower-tool serve`, with a real provider and with the printed link.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { laptopOf } from "./inbox-rig.mjs";
import { launch } from "./rig.mjs";
import { PHONE, newPage, press, startNeighbour, startServer, startTeam } from "./serve-rig.mjs";

/** @import { Browser, Page } from "puppeteer-core" */

/** @type {(page: Page, selector: string) => Promise<string>} */
const textOf = (page, selector) => page.$eval(selector, (node) => node.textContent ?? "");

/** @type {(page: Page) => Promise<boolean>} */
const fitsItsWidth = (page) => page.evaluate(() => document.documentElement.scrollWidth <= innerWidth);

/** @type {(server: {nextLine: () => Promise<string>}) => Promise<string>} */
async function linkOf(server) {
  const line = await server.nextLine();
  return line.startsWith("http") ? line : linkOf(server);
}

for (const name of /** @type {const} */ (["chromium", "firefox"])) {
  describe(name, () => {
    /** @type {Browser} */
    let browser;
    before(async () => (browser = await launch(name)));
    after(() => browser.close());

    test("a person logs in at the provider, comes to the page that they wanted, and logs out", async (t) => {
      const team = await startTeam(t);
      const page = await team.logIn(browser, "audrey", { viewport: PHONE, path: "/machines?from=chat" });
      assert.equal(page.url(), `${team.url}/machines?from=chat`);
      assert.equal(await textOf(page, "#person"), "audrey@example.org");
      assert.equal(await textOf(page, "h1"), "Machines");
      assert.equal(await page.evaluate(() => document.cookie), "");
      assert.ok(await fitsItsWidth(page));

      await press(page, "#logout button");
      assert.equal(await textOf(page, "h1"), "You have logged out");
      assert.deepEqual((await page.browserContext().cookies()).filter(({ name }) => name.startsWith("tower_tool")), []);
    });

    test("groups decide, an unverified address names nobody, and a new key is taken", async (t) => {
      const team = await startTeam(t);
      const member = await team.logIn(browser, "d".repeat(60), { viewport: PHONE, path: "/metrics" });
      assert.equal(await textOf(member, "[role=alert]"), "You may not read the record.");
      assert.ok(await fitsItsWidth(member));
      team.rotateKey();
      const stranger = await team.logIn(browser, "unverified");
      assert.match(await textOf(stranger, "[role=alert]"), /does not say that your email address is verified/);
    });

    test("the owner's link works once, and a server on another port neither gets nor uses the login", async (t) => {
      const server = await startServer(t);
      const link = await linkOf(server);
      const [page, second] = [await newPage(t, browser, PHONE), await newPage(t, browser, PHONE)];
      await second.goto(link);
      await page.goto(link);
      await press(page, "button");
      assert.equal(await textOf(page, "#person"), "olga");
      await press(second, "button");
      assert.match(await textOf(second, "[role=alert]"), /This link was used/);

      const inbox = page.url();
      const neighbour = await startNeighbour(t, `${inbox}logout`);
      await Promise.all([page.waitForNavigation(), page.evaluate((url) => location.assign(url), neighbour.url)]);
      for (const path of ["/own/", "/own/guess/", "/login/link"]) await page.goto(neighbour.url + path);
      assert.ok(neighbour.heard.length >= 4);
      assert.doesNotMatch(neighbour.heard.join(), new RegExp(`cookie|${new URL(inbox).pathname}`));
      await press(page, "button");
      assert.match(await textOf(page, "[role=alert]"), /Another site sent this request/);
      await page.goto(inbox);
      assert.equal(await textOf(page, "#person"), "olga");
    });

    test("the owner's links, forms and scripts work, and so does the server's plain address", async (t) => {
      const server = await startServer(t);
      const page = await newPage(t, browser, PHONE);
      await page.goto(await linkOf(server));
      await press(page, "button");
      const inbox = page.url();
      await press(page, "nav a[href='/tokens']");
      await page.type("[name=name]", "deploy");
      await press(page, "main button");
      const laptop = laptopOf(t, server.url, await textOf(page, "#token"));

      await press(page, "nav a[href='/']");
      const path = laptop.park("tee notes.txt");
      await page.waitForSelector(`#waiting a[href='${path}']`);
      await page.goto(server.url + path);
      await page.waitForSelector("button[value=withdraw]");
      assert.equal(await page.evaluate(() => location.href), inbox + path.slice(1));
      await page.click("details:has([value=withdraw]) summary");
      await press(page, "button[value=withdraw]");
      assert.match(await textOf(page, "#status"), /olga/);

      await press(page, "nav a[href='/records']");
      assert.equal(await page.evaluate(async () => (await fetch("/records/calls?limit=1")).status), 200);
      await press(page, "#logout button");
      assert.equal(await textOf(page, "h1"), "You have logged out");
      await page.goto(inbox);
      assert.equal(await textOf(page, "h1"), "Log in");
    });
  });
}
