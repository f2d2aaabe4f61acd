import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import https from "node:https";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { test } from "node:test";

import { createServer } from "./conformance/server.mjs";
import { listen } from "./listen.mjs";
import { SDKS, here } from "./rig.mjs";

const { Client, Transport } = SDKS["SDK 1"];
const TOKEN = "some-plain-words";

/**
 * A new key, and a certificate that it has signed itself.
 * @param {string} file Where the certificate goes.
 * @returns {{ key: Buffer, cert: Buffer }}
 */
function certify(file) {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test";
  const extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
  execFileSync("openssl", [...`${request} ${extensions}`.split(" "), "-keyout", `${file}.key`, "-out", file], { stdio: "ignore" });
  return { key: fs.readFileSync(`${file}.key`), cert: fs.readFileSync(file) };
}

test("--url reaches a server over TLS only if its certificate is trusted", async (t) => {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "tower-tool-"));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  const [own, other] = [path.join(folder, "own.pem"), path.join(folder, "other.pem")];
  certify(other);
  let sessions = 0;
  const url = await listen(t, (transport) => (sessions++, createServer().connect(transport)), {
    tls: certify(own),
    authorization: `Bearer ${TOKEN}`,
  });

  /** @param {string} trusted @param {string} token */
  const connect = async (trusted, token) => {
    const client = new Client({ name: "interop", version: "1.0.0" });
    t.after(() => client.close());
    const args = ["proxy", "--config", here("tower-tool.toml"), "--url", url, "--header-env", "Authorization=AUTH"];
    const env = { SSL_CERT_FILE: trusted, AUTH: `Bearer ${token}` };
    await client.connect(new Transport({ command: process.env.TOWER_TOOL, args, env, stderr: "ignore" }));
    return client;
  };
  await assert.rejects(connect(other, TOKEN), /certificate/);
  await assert.rejects(connect(own, "wrong-words"), /401/);
  assert.equal(sessions, 0);

  const client = await connect(own, TOKEN);
  assert.equal((await client.callTool({ name: "test_simple_text" })).content[0].text, "Some text.");
  const prompt = await client.getPrompt({ name: "test_prompt_with_arguments", arguments: { arg1: TOKEN, arg2: "b" } });
  assert.equal(prompt.messages[0].content.text, "With [REDACTED] and b.");
});

test("a login works over TLS, and only if the certificate is trusted", async (t) => {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), "tower-tool-"));
  t.after(() => fs.rmSync(home, { recursive: true }));
  const [own, other] = [path.join(home, "own.pem"), path.join(home, "other.pem")];
  certify(other);
  const server = https.createServer(certify(own));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const origin = `https://127.0.0.1:${server.address().port}`;
  /** @type {Record<string, object>} */
  const documents = {
    "/.well-known/oauth-protected-resource/mcp": { resource: `${origin}/mcp`, authorization_servers: [origin] },
    "/.well-known/oauth-authorization-server": {
      issuer: origin,
      authorization_endpoint: `${origin}/authorize`,
      token_endpoint: `${origin}/token`,
      code_challenge_methods_supported: ["S256"],
    },
    "/token": { access_token: TOKEN, token_type: "Bearer" },
  };
  server.on("request", (request, response) => {
    const document = documents[request.url];
    response.writeHead(document ? 200 : 404, { "content-type": "application/json" }).end(JSON.stringify(document));
  });

  /** @param {string} trusted @returns {Promise<string>} all that it prints */
  const logIn = async (trusted) => {
    const args = ["login", "--no-browser", "--client-id", "ours", "--url", `${origin}/mcp`];
    const login = spawn(process.env.TOWER_TOOL, args, { env: { HOME: home, SSL_CERT_FILE: trusted } });
    let said = "";
    for (const stream of [login.stdout, login.stderr]) {
      readline.createInterface(stream).on("line", (line) => {
        said += line;
        if (line.startsWith(origin)) login.stdin.write(`?code=some-code&state=${new URL(line).searchParams.get("state")}\n`);
      });
    }
    await once(login, "close");
    return said;
  };
  assert.match(await logIn(other), /certificate/);
  assert.match(await logIn(own), /Logged in to https:/);
});
