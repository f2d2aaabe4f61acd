// A server for protocol version 2026-07-28, which the two npm servers do not speak.

import fs from "node:fs";

import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

serveStdio(() => {
  const server = new McpServer({ name: "stateless", version: "1.0.0" });
  server.registerTool("deploy", { description: "Leaves a mark in a file." }, () => {
    fs.appendFileSync("deployed", "x");
    return { content: [{ type: "text", text: "deployed as ACME-12345678" }] };
  });
  return server;
});
