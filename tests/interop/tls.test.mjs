import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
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
