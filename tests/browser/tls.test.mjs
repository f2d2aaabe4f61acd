// `tower-tool serve` behind a proxy that adds TLS and sends another `Host`.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { FOLDER } from "./journals.mjs";
import { launch } from "./rig.mjs";
import { listen, press, startNeighbour, startTeam } from "./serve-rig.mjs";

const home = mkdtempSync(join(FOLDER, "tls-"));
const [KEY, CERTIFICATE] = [join(home, "key.pem"), join(home, "certificate.pem")];
execFileSync("openssl", [
  ..."req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test".split(" "),
  ..."-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE".split(" "),
  "-keyout", KEY, "-out", CERTIFICATE,
], { stdio: "ignore" });

/** @type {(words: string, env?: object) => import("node:child_process").PromiseWithChild<{stdout: string}>} */
const run = (words, env = {}) =>
  promisify(execFile)(process.env.TOWER_TOOL ?? "tower-tool", words.split(" "), { cwd: home, env: { PATH: process.env.PATH, HOME: home, ...env } });

for (const name of /** @type {const} */ (["chromium", "firefox"])) {
  test(`${name} and a laptop log in through the proxy, and another site can send no form`, async (t) => {
    let [inside, hidesFetchMetadata] = ["", false];
    const proxy = createServer({ key: readFileSync(KEY), cert: readFileSync(CERTIFICATE) }, (asked, answer) => {
      const headers = { ...asked.headers, host: new URL(inside).host };
      if (hidesFetchMetadata) delete headers["sec-fetch-site"];
      const passed = request(inside + asked.url, { method: asked.method, headers }, (reply) => reply.pipe(answer.writeHead(reply.statusCode ?? 502, reply.headers)));
      asked.pipe(passed).on("error", () => answer.destroy());
    });
    const url = `https://127.0.0.1:${await listen(t, proxy)}`;
    const team = await startTeam(t, { url });
    inside = team.listensOn;
    const browser = await launch(name, { acceptInsecureCerts: true });
    t.after(() => browser.close());

    const page = await team.logIn(browser, "ann", { path: "/device" });
    assert.equal(page.url(), `${url}/device`);
    const cookies = (await page.browserContext().cookies()).filter(({ name }) => name.includes("tower_tool"));
    assert.deepEqual(cookies.map(({ name, secure, httpOnly }) => [name, secure, httpOnly]), [["__Host-tower_tool_session", true, true]]);

    writeFileSync(join(home, "policy.toml"), `permission.default = "ask"\nteam = { url = "${url}", time_limit = "60s" }`);
    const login = "login --team --no-browser --config policy.toml";
    await assert.rejects(run(login), /certificate/);
    const laptop = run(login, { SSL_CERT_FILE: CERTIFICATE });
    let [said, code] = ["", ""];
    while (!code) {
      said += await once(laptop.child.stderr ?? assert.fail(), "data");
      code = /code: (\S+)\n/.exec(said)?.[1] ?? "";
    }
    await page.type("[name=code]", code);
    await press(page, "main button");
    // An older browser sends only `Origin`, which is not the `Host` that the server sees.
    hidesFetchMetadata = true;
    assert.equal(await press(page, "button[value=confirm]"), 200);
    assert.match((await laptop).stdout, /as ann@example\.org/);

    const neighbour = await startNeighbour(t, `${url}/logout`);
    for (hidesFetchMetadata of [true, false]) {
      await page.goto(neighbour.url);
      assert.equal(await press(page, "button"), 403);
    }
  });
}
