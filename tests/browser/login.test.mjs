// Logging in to `tower-tool serve`, with a real provider and with the printed link.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, before, describe, test } from "node:test";
import { launch } from "./rig.mjs";
import { PHONE, newPage, press, startServer, startTeam } from "./serve-rig.mjs";

/** @import { AddressInfo } from "node:net" */
/** @import { Browser, Page } from "puppeteer-core" */

/** @type {(page: Page, selector: string) => Promise<string>} */
const textOf = (page, selector) => page.$eval(selector, (node) => node.textContent ?? "");

/** @type {(page: Page) => Promise<boolean>} */
const fitsItsWidth = (page) => page.evaluate(() => document.documentElement.scrollWidth <= innerWidth);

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

    test("the owner's link works once, and a page on another port can do nothing with the login", async (t) => {
      const server = await startServer(t);
      let link = "";
      while (!link.startsWith("http")) link = await server.nextLine();
      const [page, second] = [await newPage(t, browser, PHONE), await newPage(t, browser, PHONE)];
      await second.goto(link);
      await page.goto(link);
      await press(page, "button");
      assert.equal(await textOf(page, "#person"), "olga");
      await press(second, "button");
      assert.match(await textOf(second, "[role=alert]"), /This link was used/);

      const form = `<form method="post" action="${server.url}/logout"><button>Go</button></form>`;
      const neighbour = createServer((_, response) => response.setHeader("content-type", "text/html").end(form));
      await once(neighbour.listen(0, "127.0.0.1"), "listening");
      t.after(() => neighbour.close().closeAllConnections());
      await page.goto(`http://127.0.0.1:${/** @type {AddressInfo} */ (neighbour.address()).port}`);
      await press(page, "button");
      assert.match(await textOf(page, "[role=alert]"), /Another site sent this request/);
      await page.goto(server.url);
      assert.equal(await textOf(page, "#person"), "olga");
    });
  });
}
