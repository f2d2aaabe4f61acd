// The official conformance suite's scenarios for servers, with and without the proxy.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";

import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { createServer } from "./conformance/server.mjs";
import { listen } from "./listen.mjs";
import { here } from "./rig.mjs";

const SUITE = ["--import", here("conformance/node-20.mjs"), here("node_modules/@modelcontextprotocol/conformance/dist/index.js")];

/**
 * The suite's summary, with a line for each scenario.
 * @param {string} url
 * @returns {Promise<string[]>}
 */
function runSuite(url) {
  return new Promise((resolve) =>
    execFile(process.execPath, [...SUITE, "server", "--url", url, "--suite", "all"], (_, output) =>
      resolve(output.match(/^[✓✗] \S+: \d+ passed, \d+ failed/gm) ?? []),
    ),
  );
}

/**
 * The suite speaks only HTTP, so each of its sessions is carried to a proxy of its own, on stdio.
 * @param {import("node:test").TestContext} t
 * @param {string[]} server The proxy's flags for the server.
 * @returns {Promise<string>}
 */
function throughProxy(t, server) {
  return listen(t, async (front) => {
    const args = ["proxy", "--config", here("tower-tool.toml"), ...server];
    const proxy = new StdioClientTransport({ command: process.env.TOWER_TOOL, args, stderr: "ignore" });
    /** What the server says during a request goes on that request's stream. @type {Set<string | number>} */
    const open = new Set();
    front.onmessage = (message) => {
      if (message.method && message.id !== undefined) open.add(message.id);
      proxy.send(message);
    };
    proxy.onmessage = (message) => {
      if (!message.method) open.delete(message.id);
      front.send(message, message.method ? { relatedRequestId: [...open].at(-1) } : {}).catch(() => {});
    };
    front.onclose = () => proxy.close();
    await proxy.start();
  });
}

test("the conformance suite passes through the proxy as it does directly", async (t) => {
  const url = await listen(t, (transport) => createServer().connect(transport));
  const direct = await runSuite(url);
  t.diagnostic(`${direct.length} scenarios`);
  assert.ok(direct.length >= 30);
  assert.deepEqual(direct.filter((line) => line.startsWith("✗")), []);

  for (const [name, server] of [
    ["to a server on stdio", ["--", process.execPath, here("conformance/server.mjs")]],
    ["to a server over HTTP", ["--url", url]],
  ]) {
    await t.test(name, async (t) => assert.deepEqual(await runSuite(await throughProxy(t, server)), direct));
  }
});
