// Streamable HTTP on a loopback port.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";

import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

/**
 * Serves until the test ends, and gives the address.
 * @param {import("node:test").TestContext} t
 * @param {(transport: StreamableHTTPServerTransport) => Promise<void>} connect Takes each new session.
 * @param {{ tls?: https.ServerOptions, authorization?: string }} [options]
 * @returns {Promise<string>}
 */
export async function listen(t, connect, { tls, authorization } = {}) {
  /** @type {Map<string, StreamableHTTPServerTransport>} */
  const sessions = new Map();
  /** @type {http.RequestListener} */
  const respond = async (request, response) => {
    if (!request.headers.host?.startsWith("127.0.0.1:")) return void response.writeHead(403).end();
    if (request.headers.authorization !== authorization) return void response.writeHead(401).end();
    let transport = sessions.get(String(request.headers["mcp-session-id"]));
    if (!transport) {
      const id = randomUUID();
      transport = new StreamableHTTPServerTransport({ sessionIdGenerator: () => id });
      sessions.set(id, transport);
      await connect(transport);
    }
    await transport.handleRequest(request, response);
  };
  const server = tls ? https.createServer(tls, respond) : http.createServer(respond);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(async () => {
    await Promise.all([...sessions.values()].map((transport) => transport.close()));
    server.close().closeAllConnections();
  });
  return `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}/mcp`;
}
