// `tower-tool login` against the official SDK's example of a server with OAuth, which checks PKCE and the audience.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import test from "node:test";

import { SDKS, here } from "./rig.mjs";

const EXAMPLE = here("node_modules/@modelcontextprotocol/sdk/dist/esm/examples/server/simpleStreamableHttp.js");

/** @returns {Promise<number[]>} two ports that were free just now */
async function freePorts() {
  const servers = [0, 1].map(() => net.createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/**
 * @param {import("node:stream").Readable} stream
 * @param {RegExp} pattern
 * @returns {Promise<string>} the first line that matches
 */
function lineOf(stream, pattern) {
  const lines = readline.createInterface(stream);
  return new Promise((resolve, reject) => {
    lines.on("line", (line) => pattern.test(line) && resolve(line));
    lines.on("close", () => reject(new Error(`no line matches ${pattern}`)));
  });
}

/**
 * @param {import("node:test").TestContext} t
 * @returns {Promise<string>} the server's address
 */
async function startExample(t) {
  const [port, authPort] = await freePorts();
  const env = { MCP_PORT: String(port), MCP_AUTH_PORT: String(authPort) };
  const server = spawn(process.execPath, ["--import", here("loopback.mjs"), EXAMPLE, "--oauth", "--oauth-strict"], { env });
  t.after(() => server.kill("SIGKILL"));
  await lineOf(server.stdout, /MCP Streamable HTTP Server listening/);
  return `http://localhost:${port}/mcp`;
}

for (const [name, sdk] of Object.entries(SDKS)) {
  for (const way of ["redirect", "paste"]) {
    test(`${name} reaches the OAuth example after a login by ${way}`, async (t) => {
      const url = await startExample(t);
      const home = fs.mkdtempSync(path.join(os.tmpdir(), "tower-tool-"));
      const [command, options] = [process.env.TOWER_TOOL, { cwd: home, env: { HOME: home } }];
      const connect = async () => {
        const client = new sdk.Client({ name: "interop", version: "1.0.0" });
        t.after(() => client.close());
        await client.connect(new sdk.Transport({ command, args: ["proxy", "--url", url], stderr: "ignore", ...options }));
        return client;
      };
      const namesCommand = (/** @type {Error} */ error) => error.message.includes(`tower-tool login --url ${url}`);
      await assert.rejects(connect(), namesCommand);

      const login = spawn(command, ["login", "--no-browser", "--url", url], options);
      const ended = once(login, "exit");
      const page = await lineOf(login.stderr, /^http/);
      if (way === "redirect") assert.match(await (await fetch(page)).text(), /You can close this page/);
      else login.stdin.write(`${(await fetch(page, { redirect: "manual" })).headers.get("location")}\n`);
      assert.deepEqual(await ended, [0, null]);

      const state = path.join(home, ".local/state/tower-tool");
      const [file] = fs.readdirSync(path.join(state, "logins")).filter((file) => file.endsWith(".tower-tool-login"));
      const { grant, scopes } = JSON.parse(fs.readFileSync(path.join(state, "logins", file), "utf8"));
      assert.deepEqual(scopes, ["mcp:tools"]);
      const client = await connect();
      const greet = () => sdk.call(client, { name: "greet", arguments: { name: grant.access_token } });
      assert.equal((await greet()).content[0].text, "Hello, [REDACTED]!");

      execFileSync(command, ["logout", "--url", url], { ...options, stdio: "ignore" });
      const refusal = await greet().then((result) => result.content[0].text, (error) => error.message);
      assert.ok(namesCommand(new Error(refusal)), refusal);
      await client.close();
      const journal = fs.readFileSync(path.join(state, "journal.jsonl"), "utf8");
      assert.ok(journal.includes("[REDACTED]") && !journal.includes(grant.access_token));
      fs.rmSync(home, { recursive: true });
    });
  }
}
