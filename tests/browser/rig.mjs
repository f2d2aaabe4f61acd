// Real browsers, and a reader who uses the page in them.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import puppeteer from "puppeteer-core";
import { FOLDER } from "./journals.mjs";

/** @import { TestContext } from "node:test" */
/** @import { Browser, Page } from "puppeteer-core" */
/** @typedef {"chromium" | "firefox"} Name */
/** @typedef {(t: TestContext, address: string, viewport?: {width: number, height: number}) => Promise<Reader>} Open */

const DOWNLOADS = mkdtempSync(join(FOLDER, "downloads-"));

/** @type {(program: string) => string} */
const onPath = (program) => execFileSync("sh", ["-c", `command -v ${program}`], { encoding: "utf8" }).trim();

/** @type {(name: Name, options?: {isDark?: boolean, acceptInsecureCerts?: boolean}) => Promise<Browser>} */
export function launch(name, { isDark = false, acceptInsecureCerts = false } = {}) {
  const shared = { env: { ...process.env, TZ: "Asia/Tokyo" }, timeout: 120_000, acceptInsecureCerts };
  if (name === "firefox") {
    const extraPrefsFirefox = {
      "layout.css.prefers-color-scheme.content-override": isDark ? 0 : 1,
      "browser.download.folderList": 2,
      "browser.download.dir": DOWNLOADS,
      "browser.download.alwaysOpenPanel": false,
    };
    return puppeteer.launch({ ...shared, browser: "firefox", executablePath: process.env.FIREFOX ?? onPath("firefox-esr"), extraPrefsFirefox });
  }
  // Chromium's own sandbox does not start for root.
  const args = ["--disable-quic", `--blink-settings=preferredColorScheme=${isDark ? 0 : 1}`, ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])];
  const downloadBehavior = { policy: /** @type {const} */ ("allow"), downloadPath: DOWNLOADS };
  return puppeteer.launch({ ...shared, executablePath: process.env.CHROMIUM ?? onPath("chromium"), args, downloadBehavior });
}

export class Reader {
  /** @param {Page} page */
  constructor(page) {
    this.page = page;
  }

  /** @type {(selector: string) => Promise<string[]>} */
  texts = (selector) => this.page.$$eval(selector, (nodes) => nodes.map((node) => node.textContent ?? ""));

  /** @type {() => Promise<string[]>} The command or file of each row. */
  rows = () => this.texts("#rows .what code");

  /** @type {() => Promise<number>} How many calls the page says that there are in this view. */
  count = async () => parseInt((await this.texts("#count"))[0].replaceAll(",", ""));

  /** @type {(within: string, start: string) => Promise<void>} Clicks the first control whose text begins so. */
  async press(within, start) {
    const selector = `${within} :is(button, summary, a)`;
    const at = (await this.texts(selector)).findIndex((text) => text.startsWith(start));
    assert.ok(at >= 0, `no ${start} in ${within}`);
    await (await this.page.$$(selector))[at].click();
  }

  /** @type {(facet: string, value: string) => Promise<void>} */
  choose = (facet, value) => this.press(`[data-facet=${facet}]`, value);

  /** @type {(text: string) => Promise<string[]>} Pastes the text over the search, and gives the rows. */
  async search(text) {
    await this.page.$eval("input[type=search]", (field, text) => {
      field.value = text;
      for (const event of ["input", "change"]) field.dispatchEvent(new Event(event));
    }, text);
    return this.rows();
  }

  /** @type {() => Promise<void>} */
  async back() {
    await this.page.evaluate(() => new Promise((done) => {
      addEventListener("popstate", () => setTimeout(done), { once: true });
      history.back();
    }));
  }

  /** @type {(format: "CSV" | "JSON") => Promise<string>} The text of the file that the browser saves. */
  async save(format) {
    await this.press("#toolbar", `Save ${format}`);
    const name = `calls.${format.toLowerCase()}`;
    for (let tries = 0; tries < 1200; tries++) {
      const text = readdirSync(DOWNLOADS).join() === name && readFileSync(join(DOWNLOADS, name), "utf8");
      if (text) {
        rmSync(join(DOWNLOADS, name));
        return text;
      }
      await sleep(50);
    }
    assert.fail(`${name} was not saved`);
  }
}

/**
 * Declares the same tests for each browser. A test fails on any request, error or dialog.
 * @type {(tests: (open: Open) => void, options?: {isDark?: boolean}) => void}
 */
export function inEachBrowser(tests, options) {
  for (const name of /** @type {Name[]} */ (["chromium", "firefox"])) {
    describe(options?.isDark ? `${name}, in the dark` : name, () => {
      /** @type {Browser} */
      let browser;
      before(async () => (browser = await launch(name, options)));
      after(() => browser.close());
      tests(async (t, address, viewport = { width: 1400, height: 900 }) => {
        const page = await browser.newPage();
        page.setDefaultTimeout(120_000);
        await page.setViewport(viewport);
        /** @type {string[]} */
        const faults = [];
        page.on("request", (request) => /^(blob:|data:)/.test(request.url()) || request.url().startsWith(address.split("#")[0]) || faults.push(request.url()));
        page.on("console", (message) => faults.push(message.text()));
        page.on("pageerror", (error) => faults.push(String(error)));
        page.on("dialog", (dialog) => (faults.push(dialog.message()), dialog.dismiss()));
        t.after(async () => {
          await page.close();
          assert.deepEqual(faults, []);
        });
        await page.goto(address);
        return new Reader(page);
      });
    });
  }
}
