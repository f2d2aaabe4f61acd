// Connects an official client to a server, through the proxy or directly.

import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { Client as Client2 } from "@modelcontextprotocol/client";
import { StdioClientTransport as Transport2 } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Transport1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

export const SECRET = "ghp" + "_" + "k7Qz".repeat(9);

export const YES = { action: "accept", content: { approve: true } };

const SCHEMAS = {
  "elicitation/create": types.ElicitRequestSchema,
  "roots/list": types.ListRootsRequestSchema,
  "sampling/createMessage": types.CreateMessageRequestSchema,
};

// Both major versions are in use, and their signatures differ.
export const SDKS = {
  "SDK 1": {
    Client: Client1,
    Transport: Transport1,
    method: (name) => SCHEMAS[name],
    call: (client, params, options) => client.callTool(params, undefined, options),
  },
  "SDK 2": {
    Client: Client2,
    Transport: Transport2,
    method: (name) => name,
    call: (client, params, options) => client.callTool(params, options),
  },
};

export const here = (file) => fileURLToPath(new URL(file, import.meta.url));
export const npmServer = (name) => here(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);

/** `server` are Node's arguments. It runs in a new folder, which is also the root of the rules. */
export async function connect(t, sdk, server, { direct = false, handlers = {}, ...options } = {}) {
  const top = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "tower-tool-")));
  const [folder, journal] = [path.join(top, "work"), path.join(top, "journal.jsonl")];
  fs.mkdirSync(folder);
  const proxy = [process.env.TOWER_TOOL, "proxy", "--config", here("tower-tool.toml"), "--root", folder, "--journal", journal, "--"];
  const [command, ...args] = [...(direct ? [] : proxy), process.execPath, ...server];

  const client = new sdk.Client({ name: "interop", version: "1.0.0" }, options);
  for (const [method, handler] of Object.entries(handlers)) client.setRequestHandler(sdk.method(method), handler);
  t.after(async () => {
    await client.close();
    fs.rmSync(top, { recursive: true });
  });
  await client.connect(new sdk.Transport({ command, args, cwd: folder, stderr: "ignore" }));
  // From now on the client checks results against the output schemas.
  const { tools } = await client.listTools();
  return {
    client,
    tools,
    file: (name) => path.join(folder, name),
    call: (name, input, options) => sdk.call(client, { name, arguments: input }, options),
    async journal() {
      await client.close();
      return fs.readFileSync(journal, "utf8").trimEnd().split("\n").map((line) => JSON.parse(line));
    },
  };
}

export function assertRefused(result, words) {
  assert.equal(result.isError, true, JSON.stringify(result));
  assert.match(result.content[0].text, words);
}

export const count = (journal, event) => journal.filter((line) => line.event === event).length;
