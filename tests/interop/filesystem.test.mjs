import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";

import { SDKS, SECRET, YES, assertRefused, connect, count, npmServer } from "./rig.mjs";

const SERVER = [npmServer("filesystem"), "."];

for (const [name, sdk] of Object.entries(SDKS)) {
  test(`${name}: .env cannot be written, nor moved into place`, async (t) => {
    const { call, file, journal } = await connect(t, sdk, SERVER);
    for (const path of [".env", file(".env"), "a/../.env"]) {
      assertRefused(await call("write_file", { path, content: "x" }), /protected by policy/);
    }
    assert.ok(!(await call("write_file", { path: "x", content: "x" })).isError);
    assertRefused(await call("move_file", { source: "x", destination: ".env" }), /protected by policy/);
    assert.deepEqual(fs.readdirSync(file(".")), ["x"]);

    const events = await journal();
    assert.deepEqual([count(events, "permission.denied"), count(events, "tool.started")], [4, 1]);
    assert.equal(events.at(-1).event, "runtime.stopped");
  });

  test(`${name}: a root of the client's does not move a relative path past a rule`, async (t) => {
    /** @type {{ uri: string }[]} */
    const roots = [];
    const { client, call, file } = await connect(t, sdk, SERVER, {
      capabilities: { roots: { listChanged: true } },
      handlers: { "roots/list": () => ({ roots }) },
    });
    fs.mkdirSync(file("vault"));
    fs.writeFileSync(file("vault/key"), "hidden");
    roots.push({ uri: pathToFileURL(file("vault")).href });
    await client.sendRootsListChanged();
    while (!(await call("list_allowed_directories", {})).content[0].text.includes("vault")) await sleep(10);
    assertRefused(await call("read_text_file", { path: "key" }), /kept in the vault/);
  });

  test(`${name}: redacted and shortened results are still accepted`, async (t) => {
    const { call, file, journal, tools } = await connect(t, sdk, SERVER);
    assert.ok(tools.find((tool) => tool.name === "read_text_file").outputSchema);
    fs.writeFileSync(file("notes"), `one ${SECRET} two ACME-12345678 three`);
    const read = await call("read_text_file", { path: "notes" });
    assert.ok(!read.isError);
    for (const text of [read.content[0].text, read.structuredContent.content]) {
      assert.match(text, /^one \S*REDACTED\S* two \S*REDACTED\S* three$/);
    }

    fs.writeFileSync(file("long"), "zażółć 😀\n".repeat(100_000));
    const long = await call("read_text_file", { path: "long" });
    assert.ok(!long.isError && long.structuredContent.content.startsWith("zażółć"));
    assert.ok(Buffer.byteLength(JSON.stringify(long)) < 60_000);
    assert.ok(!JSON.stringify([read, await journal()]).includes(SECRET));
  });

  test(`${name}: the person is asked through elicitation`, async (t) => {
    const person = ({ params }) => (params.message.includes("wanted") ? YES : { action: "decline" });
    const asking = await connect(t, sdk, SERVER, { capabilities: { elicitation: {} }, handlers: { "elicitation/create": person } });
    assert.ok(!(await asking.call("create_directory", { path: "wanted" })).isError);
    assertRefused(await asking.call("create_directory", { path: "other" }), /declined/);
    assert.deepEqual(fs.readdirSync(asking.file(".")), ["wanted"]);

    const mute = await connect(t, sdk, SERVER);
    assertRefused(await mute.call("create_directory", { path: "wanted" }), /elicitation/);
    assert.deepEqual(fs.readdirSync(mute.file(".")), []);
  });
}
