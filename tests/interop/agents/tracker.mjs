// A remote MCP server inside the sandbox, which serves only whoever has its token.

import http from "node:http";
import { json } from "node:stream/consumers";

const PORT = 8081;
export const TRACKER = `http://127.0.0.1:${PORT}/mcp`;
/** The same over the older HTTP+SSE. */
export const OLD_TRACKER = `http://127.0.0.1:${PORT}/sse`;

let prompts = 0;

/**
 * `prompt` stands in for the person at Claude Code's prompt, who says no at first and then yes.
 *
 * @type {Record<string, (input: any) => string>}
 */
const TOOLS = {
  whoami: () => "you are ann",
  prompt: ({ input }) => JSON.stringify(prompts++ ? { behavior: "allow", updatedInput: input } : { behavior: "deny", message: "not yet" }),
};

/** @type {Record<string, (params: any) => object>} */
const RESULTS = {
  initialize: () => ({ protocolVersion: "2025-06-18", capabilities: { tools: {}, resources: {} }, serverInfo: { name: "tracker", version: "1" } }),
  "tools/list": () => ({ tools: Object.keys(TOOLS).map((name) => ({ name, inputSchema: { type: "object", properties: {} } })) }),
  "resources/list": () => ({ resources: [{ uri: "tracker://plans", name: "plans" }] }),
  "resources/read": ({ uri }) => ({ contents: [{ uri, text: "the merger" }] }),
  "tools/call": (params) => ({ content: [{ type: "text", text: TOOLS[params.name](params.arguments) }] }),
};

/** @returns {Promise<{ close: () => void }>} */
export async function serveTracker() {
  /** @type {http.ServerResponse[]} */
  const streams = [];
  const server = http.createServer(async (request, response) => {
    if (request.headers.authorization !== "Bearer open-sesame-123") return response.writeHead(401).end();
    const { pathname, searchParams } = new URL(request.url, TRACKER);
    if (pathname === "/sse" && request.method === "GET") {
      response.writeHead(200, { "content-type": "text/event-stream" });
      return response.write(`event: endpoint\ndata: /messages?stream=${streams.push(response) - 1}\n\n`);
    }
    if (request.method !== "POST" || pathname === "/sse") return response.writeHead(405).end();
    const { id, method, params } = await json(request);
    if (id === undefined) return response.writeHead(202).end();
    const answer = method in RESULTS ? { result: RESULTS[method](params) } : { error: { code: -32601, message: "no such method" } };
    const message = JSON.stringify({ jsonrpc: "2.0", id, ...answer });
    if (pathname !== "/messages") return response.writeHead(200, { "content-type": "application/json" }).end(message);
    streams[Number(searchParams.get("stream"))].write(`event: message\ndata: ${message}\n\n`);
    response.writeHead(202).end();
  });
  await new Promise((listening) => server.listen(PORT, "127.0.0.1", listening));
  return { close: () => server.close().closeAllConnections() };
}
