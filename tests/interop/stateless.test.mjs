import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";

import { SDKS, YES, assertRefused, connect, count, here } from "./rig.mjs";

const SERVER = [here("stateless-server.mjs")];
const versionNegotiation = { mode: { pin: "2026-07-28" } };

test("2026-07-28: the person is asked in the result", async (t) => {
  const answers = [{ action: "decline" }, YES];
  const { call, file, journal } = await connect(t, SDKS["SDK 2"], SERVER, {
    versionNegotiation,
    capabilities: { elicitation: { form: {} } },
    handlers: { "elicitation/create": () => answers.shift() },
  });
  assertRefused(await call("deploy", {}), /declined/);
  assert.match((await call("deploy", {})).content[0].text, /^deployed as \S*REDACTED/);
  assert.equal(fs.readFileSync(file("deployed"), "utf8"), "x");
  assert.equal(count(await journal(), "tool.requested"), 2);
});

test("2026-07-28: a client without elicitation is told why", async (t) => {
  const { call, file } = await connect(t, SDKS["SDK 2"], SERVER, { versionNegotiation });
  assertRefused(await call("deploy", {}), /elicitation/);
  assert.ok(!fs.existsSync(file("deployed")));
});
