// `--url`, with the official SDK's servers of both HTTP transports, across a restart.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { test } from "node:test";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { SetLevelRequestSchema, SubscribeRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { SDKS, SECRET, assertRefused, here } from "./rig.mjs";

/** @typedef {(connect: (transport: any) => Promise<void>) => http.RequestListener} Routes */

/**
 * @param {number} unknown The status for a session that it does not know. The SDK's examples use both.
 * @returns {Routes}
 */
const streamable = (unknown) => (connect) => {
  const sessions = new Map();
  return async (request, response) => {
    const id = request.headers["mcp-session-id"] ?? randomUUID();
    if (!request.headers["mcp-session-id"]) {
      sessions.set(id, new StreamableHTTPServerTransport({ sessionIdGenerator: () => id }));
      await connect(sessions.get(id));
    }
    if (!sessions.has(id)) return void response.writeHead(unknown).end();
    await sessions.get(id).handleRequest(request, response);
  };
};

/** @type {Routes} */
const sse = (connect) => {
  const sessions = new Map();
  return async (request, response) => {
    if (request.method === "GET") {
      const transport = new SSEServerTransport("/messages", response);
      sessions.set(`/messages?sessionId=${transport.sessionId}`, transport);
      return connect(transport);
    }
    if (!sessions.has(request.url)) return void response.writeHead(404).end();
    await sessions.get(request.url).handlePostMessage(request, response);
  };
};

/**
 * One life of the server. `heard` gets what it is told, and its tool `crash` ends it.
 * @param {Routes} routes
 * @param {string[]} heard
 * @param {number} [port]
 * @returns {Promise<http.Server>}
 */
async function live(routes, heard, port = 0) {
  /** @param {string} what */
  const hear = (what) => (heard.push(what), {});
  const listener = http.createServer(
    routes((transport) => {
      const capabilities = { logging: {}, resources: { subscribe: true } };
      const mcp = new McpServer({ name: "lives", version: "1.0.0" }, { capabilities });
      mcp.server.setRequestHandler(SetLevelRequestSchema, ({ params }) => hear(params.level));
      mcp.server.setRequestHandler(SubscribeRequestSchema, ({ params }) => hear(params.uri));
      mcp.registerTool("hello", {}, () => ({ content: [{ type: "text", text: `${mcp.server.getClientVersion().name} ${SECRET}` }] }));
      mcp.registerTool("crash", {}, () => new Promise(() => hear("crash") && listener.close().closeAllConnections()));
      return mcp.connect(transport);
    }),
  );
  await once(listener.listen(port, "127.0.0.1"), "listening");
  return listener;
}

const TRANSPORTS = { "Streamable HTTP, 404": streamable(404), "Streamable HTTP, 400": streamable(400), "HTTP+SSE": sse };

for (const [name, routes] of Object.entries(TRANSPORTS)) {
  for (const [version, sdk] of Object.entries(SDKS)) {
    test(`${name}, ${version}: the client carries on after a restart, and no call runs twice`, async (t) => {
      /** @type {string[]} */
      const heard = [];
      let server = await live(routes, heard);
      const { port } = server.address();
      const client = new sdk.Client({ name: "interop", version: "1.0.0" });
      t.after(() => client.close().finally(() => server.close().closeAllConnections()));
      const args = ["proxy", "--config", here("tower-tool.toml"), "--url", `http://127.0.0.1:${port}/mcp`];
      await client.connect(new sdk.Transport({ command: process.env.TOWER_TOOL, args, stderr: "ignore" }));
      /** @param {string} tool */
      const call = (tool) => sdk.call(client, { name: tool, arguments: {} });

      await client.setLoggingLevel("debug");
      await client.subscribeResource({ uri: "notes://today" });
      assert.equal((await call("hello")).content[0].text, "interop [REDACTED]");
      assertRefused(await call("crash"), /may have happened/);
      assertRefused(await call("hello"), /nothing ran/);

      server = await live(routes, heard, port);
      assert.equal((await call("hello")).content[0].text, "interop [REDACTED]");
      assert.deepEqual(heard, ["debug", "notes://today", "crash", "debug", "notes://today"]);
    });
  }
}
