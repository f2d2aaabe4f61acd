// Laptops that ask a team's server: one with a real agent, and one with only the hook.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";

/** @import { TestContext } from "node:test" */
/** @import { Page } from "puppeteer-core" */

// By its address, so that tsc leaves that package to its own checks.
const { Sandbox, TESTS } = await import(new URL("../interop/agents/sandbox.mjs", import.meta.url).href);

/** @type {(url: string) => string} */
const policy = (url) => `
[permission]
default = "allow"

[[permission.ask]]
name = "releases"
command = "tee *"
reason = "a release needs a second person"
another_person = true

[team]
url = "${url}"
time_limit = "60s"
`;

/** @type {(page: Page, url: string) => Promise<string>} A laptop's token, for whoever is logged in on `page`. */
export async function tokenOf(page, url) {
  /** @type {(route: string, body: object) => Promise<any>} */
  const post = async (route, body) =>
    (await fetch(url + route, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) })).json();
  const { user_code, device_code } = await post("/api/v1/device", { machine: "ann-laptop" });
  await page.evaluate((code) => fetch("/device/confirm", { method: "POST", body: new URLSearchParams({ code, answer: "confirm" }) }), user_code);
  return (await post("/api/v1/device/token", { device_code })).access_token;
}

/** @type {(t: TestContext, url: string, token: string) => {send: (command: string) => {stdout: string, stderr: string}, park: (command: string) => string}} */
export function laptopOf(t, url, token) {
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), "tower-tool-"));
  t.after(() => fs.rmSync(cwd, { recursive: true, maxRetries: 5 }));
  fs.writeFileSync(path.join(cwd, "tower-tool.toml"), policy(url));
  /** @type {(command: string) => {stdout: string, stderr: string}} The hook's reply to Claude Code. */
  const send = (command) => {
    const event = { hook_event_name: "PreToolUse", session_id: "s-1", cwd, tool_name: "Bash", tool_input: { command }, tool_use_id: crypto.randomUUID() };
    const options = { cwd, input: JSON.stringify(event), env: { HOME: cwd, TOWER_TOOL_TEAM_TOKEN: token } };
    return spawnSync(process.env.TOWER_TOOL ?? "tower-tool", ["hook", "--agent", "claude", "--config", "tower-tool.toml"], { ...options, encoding: "utf8" });
  };
  return { send, park: (command) => /\/questions\/\w+/.exec(send(command).stderr)?.[0] ?? assert.fail("not parked") };
}

/**
 * The agent's sandbox has no network. So a socket in its folder leads to the server, and inside,
 * socat listens on the server's own port. The background sender ends with the sandbox, as on a CI machine.
 *
 * @type {(t: TestContext, agent: "claude" | "codex", url: string, token: string) => Promise<{
 *   run: (...commands: string[]) => Promise<string[]>, file: (name: string) => string, log: () => Promise<string>}>}
 */
export async function agentOf(t, agent, url, token) {
  const [sandbox, { port }] = [new Sandbox(), new URL(url)];
  const bridge = net.createServer((inside) => {
    const server = net.connect(Number(port), "127.0.0.1");
    inside.on("error", () => server.destroy()).pipe(server).on("error", () => inside.destroy()).pipe(inside);
  });
  await once(bridge.listen(sandbox.file("../team.sock")), "listening");
  t.after(() => (bridge.close(), sandbox.remove()));

  await sandbox.run("git", "init", "--quiet");
  await sandbox.run("git", "remote", "add", "origin", "https://example.org/acme/shop.git");
  fs.mkdirSync(sandbox.file("../home/.config/tower-tool"), { recursive: true });
  fs.writeFileSync(sandbox.file("../home/.config/tower-tool/tower-tool.toml"), policy(url));
  await sandbox.run("tower-tool", "install", "--agent", agent);

  const connected = `socat TCP-LISTEN:${port},bind=127.0.0.1,fork UNIX-CONNECT:/scratch/team.sock >&2 &
    until socat -u /dev/null TCP:127.0.0.1:${port} 2>/dev/null; do sleep 0.05; done
    export TOWER_TOOL_TEAM_TOKEN=${token}
    "$@" && tower-tool upload >&2`;
  /** @type {(command: string) => object} */
  const shell = (command) => (agent === "claude" ? { name: "Bash", input: { command } } : { name: "exec_command", input: { cmd: command } });
  return {
    file: sandbox.file,
    log: () => sandbox.run("tower-tool", "log"),
    async run(...commands) {
      const script = JSON.stringify({ agent, calls: commands.map(shell), permissive: true, prompt: "Do as the script says.", flags: [] });
      const conversation = ["node", `${TESTS}/agents/inside.mjs`, script];
      return JSON.parse(await sandbox.run("sh", "-c", connected, "sh", ...conversation)).results;
    },
  };
}
