import assert from "node:assert/strict";
import { test } from "node:test";

import { SDKS, SECRET, connect, count, npmServer } from "./rig.mjs";

const SERVER = [npmServer("everything"), "stdio"];

for (const [name, sdk] of Object.entries(SDKS)) {
  test(`${name}: the answers are those of a direct connection`, async (t) => {
    const answers = async ({ client, call }) => {
      const resources = await client.listResources();
      return [
        client.getServerCapabilities(),
        resources,
        await client.readResource({ uri: resources.resources[0].uri }),
        await client.listResourceTemplates(),
        await client.listPrompts(),
        await client.getPrompt({ name: "simple-prompt" }),
        await client.setLoggingLevel("debug"),
        await client.ping(),
        await call("get-sum", { a: 1, b: 2 }),
        await call("get-sum", { a: "one" }),
        await call("get-tiny-image", {}),
        await call("get-structured-content", { location: "Chicago" }),
        await call("get-annotated-message", { messageType: "error", includeImage: true }),
        await call("get-resource-links", { count: 2 }),
        await client.listTools(),
      ];
    };
    assert.deepEqual(await answers(await connect(t, sdk, SERVER)), await answers(await connect(t, sdk, SERVER, { direct: true })));
  });

  test(`${name}: progress and pings pass during a call, which can be cancelled`, async (t) => {
    const { client, call, journal } = await connect(t, sdk, SERVER);
    const stop = new AbortController();
    const onprogress = () => client.ping().then(() => stop.abort(new Error("enough")), () => {});
    const slow = call("trigger-long-running-operation", { duration: 50, steps: 200 }, { onprogress, signal: stop.signal });
    await assert.rejects(slow, /enough/);
    assert.match((await call("echo", { message: SECRET })).content[0].text, /REDACTED/);
    const events = await journal();
    assert.deepEqual([count(events, "tool.failed"), count(events, "tool.finished")], [1, 1]);
  });

  test(`${name}: a resource is recorded`, async (t) => {
    const { client, journal } = await connect(t, sdk, SERVER);
    const { uri } = (await client.listResources()).resources[0];
    await client.readResource({ uri });
    const events = await journal();
    assert.equal(count(events, "tool.finished"), 1);
    assert.ok(JSON.stringify(events).includes(uri));
  });

  test(`${name}: the server reaches the client's roots, sampling and elicitation`, async (t) => {
    const { call } = await connect(t, sdk, SERVER, {
      capabilities: { roots: {}, sampling: {}, elicitation: {} },
      handlers: {
        "roots/list": () => ({ roots: [{ uri: "file:///made-up-root" }] }),
        "sampling/createMessage": () => ({ model: "none", role: "assistant", content: { type: "text", text: "sampled words" } }),
        "elicitation/create": () => ({ action: "accept", content: { name: "typed words" } }),
      },
    });
    assert.match(JSON.stringify(await call("get-roots-list", {})), /made-up-root/);
    assert.match(JSON.stringify(await call("trigger-sampling-request", { prompt: "hi" })), /sampled words/);
    assert.match(JSON.stringify(await call("trigger-elicitation-request", {})), /typed words/);
  });
}

test("a task's call ends in the journal with the task's result", async (t) => {
  const { client, journal } = await connect(t, SDKS["SDK 1"], SERVER, { capabilities: { tasks: {} } });
  const params = { name: "simulate-research-query", arguments: { topic: "towers" } };
  const kinds = [];
  for await (const { type } of client.experimental.tasks.callToolStream(params, undefined, { task: { ttl: 60_000 } })) kinds.push(type);
  assert.deepEqual([kinds[0], kinds.at(-1)], ["taskCreated", "result"]);
  const endings = (await journal()).filter((line) => line.event === "tool.finished");
  assert.equal(endings.length, 1);
  assert.match(JSON.stringify(endings[0]), /Research Report/);
});
