// `tower-tool login --team` with a real provider, and the tokens' pages at a phone's width.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { FOLDER } from "./journals.mjs";
import { launch } from "./rig.mjs";
import { PHONE, press, startTeam } from "./serve-rig.mjs";

/** @import { Page } from "puppeteer-core" */

const PROGRAM = process.env.TOWER_TOOL ?? "tower-tool";

/** @type {(page: Page) => Promise<string>} The page's words, which must fit its width. */
async function read(page) {
  assert.ok(await page.$eval("html", (root) => root.scrollWidth <= root.clientWidth), page.url());
  return page.$eval("main", (main) => main.innerText);
}

test("a person connects a laptop and makes a token, and an administrator revokes both", async (t) => {
  const [team, browser] = await Promise.all([startTeam(t), launch("chromium")]);
  t.after(() => browser.close());
  const cwd = mkdtempSync(join(FOLDER, "laptop-"));
  writeFileSync(join(cwd, "tower-tool.toml"), `team.url = "${team.url}"`);
  const env = { PATH: process.env.PATH, HOME: cwd };
  spawnSync(PROGRAM, ["trust"], { cwd, env });
  /** @type {(token?: string) => string | null} */
  const user = (token = "") =>
    JSON.parse(spawnSync(PROGRAM, ["doctor", "--json"], { cwd, env: { ...env, TOWER_TOOL_TEAM_TOKEN: token }, encoding: "utf8" }).stdout).team.user;

  const machine = `<img src=x>${"w".repeat(80)}`;
  const login = spawn(PROGRAM, ["login", "--team", "--no-browser", "--machine", machine], { cwd, env });
  const ended = once(login, "exit");
  t.after(() => login.kill());
  let code = "";
  for await (const line of createInterface(login.stderr)) if ((code = line.split("code: ")[1] ?? "")) break;

  const ann = await team.logIn(browser, "ann", { viewport: PHONE, path: "/device" });
  await ann.type("main [name=code]", code.toLowerCase());
  await press(ann, "main button");
  const shown = await read(ann);
  assert.ok([machine, code, "ann@example.org"].every((part) => shown.includes(part)), shown);
  await press(ann, "button[value=confirm]");
  assert.deepEqual(await ended, [0, null]);
  assert.equal(user(), "ann@example.org");

  await press(ann, "nav a[href='/tokens']");
  assert.ok((await read(ann)).includes(machine));
  await ann.type("[name=name]", "deploy-1");
  await press(ann, "main button.primary");
  const token = (await read(ann)).match(/ttteam_\w+/)?.[0];
  assert.equal(user(token), "ci:deploy-1:ann@example.org");

  const adam = await team.logIn(browser, "adam", { viewport: PHONE, path: "/tokens" });
  await press(adam, "main a[href='/tokens/people']");
  await press(adam, "main td a");
  await press(adam, "form[action='/tokens/revoke'] button");
  assert.deepEqual([user(), user(token)], ["ann@example.org", null]);
  await press(adam, "form[action='/tokens/person'] button");
  assert.match(await read(adam), /has no token and no session/);
  assert.equal(user(), null);
});
