// A remote MCP server inside the sandbox, which serves only whoever has its token.

import http from "node:http";
import { json } from "node:stream/consumers";

const PORT = 8081;
export const TRACKER = `http://127.0.0.1:${PORT}/mcp`;

/** @type {Record<string, object>} */
const RESULTS = {
  initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "tracker", version: "1" } },
  "tools/list": { tools: [{ name: "whoami", inputSchema: { type: "object", properties: {} } }] },
  "tools/call": { content: [{ type: "text", text: "you are ann" }] },
};

/** @returns {Promise<{ close: () => void }>} */
export async function serveTracker() {
  const server = http.createServer(async (request, response) => {
    if (request.headers.authorization !== "Bearer open-sesame-123") return response.writeHead(401).end();
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method } = await json(request);
    if (id === undefined) return response.writeHead(202).end();
    const answer = method in RESULTS ? { result: RESULTS[method] } : { error: { code: -32601, message: "no such method" } };
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
  });
  await new Promise((listening) => server.listen(PORT, "127.0.0.1", listening));
  return { close: () => server.close().closeAllConnections() };
}
