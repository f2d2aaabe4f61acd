// The tools, resources and prompts that the conformance suite asks for. Run as a program, it serves on stdio.

import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

/** @typedef {import("@modelcontextprotocol/sdk/shared/protocol.js").RequestHandlerExtra<any, any>} Extra */

const BYTES = Buffer.from("a few bytes").toString("base64");
const IMAGE = { type: "image", data: BYTES, mimeType: "image/png" };
const STRING = { type: "string" };

/** @param {string} text */
const words = (text) => ({ type: "text", text });
/** @param {string} uri */
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Inside." } });
/** @param {...object} content */
const result = (...content) => ({ content });
/** @param {string[]} names */
const titled = (names) => names.map((name) => ({ const: name, title: name.toUpperCase() }));

/** @param {Extra} extra @param {object} properties @param {string} [message] */
async function elicit(extra, properties, message = "Please fill this in.") {
  const params = { message, requestedSchema: { type: "object", properties } };
  const answer = await extra.sendRequest({ method: "elicitation/create", params }, types.ElicitResultSchema);
  return result(words(JSON.stringify(answer)));
}

/** @param {Extra} extra @param {string} method @param {(step: number) => object} params */
async function notifyThrice(extra, method, params) {
  for (const step of [0, 50, 100]) {
    await extra.sendNotification({ method, params: params(step) });
    await sleep(50);
  }
  return result(words("Done."));
}

/** @type {Record<string, (input: any, extra: Extra) => object | Promise<object>>} */
const TOOLS = {
  test_simple_text: () => result(words("Some text.")),
  test_image_content: () => result(IMAGE),
  test_audio_content: () => result({ type: "audio", data: BYTES, mimeType: "audio/wav" }),
  test_embedded_resource: () => result(embedded("test://embedded-resource")),
  test_multiple_content_types: () => result(words("Three kinds."), IMAGE, embedded("test://mixed")),
  test_error_handling: () => ({ ...result(words("It failed, as it should.")), isError: true }),
  test_reconnection: () => sleep(100, result(words("Still here."))),
  json_schema_2020_12_tool: () => result(words("Done.")),
  test_tool_with_logging: (_, extra) =>
    notifyThrice(extra, "notifications/message", (step) => ({ level: "info", data: `At ${step}.` })),
  test_tool_with_progress: (_, extra) =>
    notifyThrice(extra, "notifications/progress", (progress) => ({ progressToken: extra._meta?.progressToken, progress, total: 100 })),
  async test_sampling({ prompt }, extra) {
    const params = { messages: [{ role: "user", content: words(prompt) }], maxTokens: 100 };
    return result((await extra.sendRequest({ method: "sampling/createMessage", params }, types.CreateMessageResultSchema)).content);
  },
  test_elicitation: ({ message }, extra) => elicit(extra, { username: STRING, email: STRING }, message),
  test_elicitation_sep1034_defaults: (_, extra) =>
    elicit(extra, {
      name: { ...STRING, default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { ...STRING, enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  test_elicitation_sep1330_enums: (_, extra) =>
    elicit(extra, {
      untitledSingle: { ...STRING, enum: ["option1", "option2"] },
      titledSingle: { ...STRING, oneOf: titled(["value1", "value2"]) },
      legacyEnum: { ...STRING, enum: ["opt1", "opt2"], enumNames: ["One", "Two"] },
      untitledMulti: { type: "array", items: { ...STRING, enum: ["option1", "option2"] } },
      titledMulti: { type: "array", items: { anyOf: titled(["value1", "value2"]) } },
    }),
};

const INPUT_SCHEMA = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { type: "object", properties: { city: STRING } } },
  properties: { prompt: STRING, message: STRING, address: { $ref: "#/$defs/address" } },
  additionalProperties: false,
};

/** @type {Record<string, (input: any) => object[]>} */
const PROMPTS = {
  test_simple_prompt: () => [words("A prompt.")],
  test_prompt_with_arguments: ({ arg1, arg2 }) => [words(`With ${arg1} and ${arg2}.`)],
  test_prompt_with_embedded_resource: ({ resourceUri }) => [embedded(resourceUri), words("Read it.")],
  test_prompt_with_image: () => [IMAGE, words("Look at it.")],
};

/** @param {object} all */
const described = (all) => Object.keys(all).map((name) => ({ name, description: "For the suite." }));

/** @returns {Server} */
export function createServer() {
  const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, logging: {}, completions: {} };
  const server = new Server({ name: "conformance", version: "1.0.0" }, { capabilities });
  /** @param {any} schema @param {(params: any, extra: Extra) => object} answer */
  const on = (schema, answer) => server.setRequestHandler(schema, ({ params }, extra) => answer(params, extra));
  on(types.ListToolsRequestSchema, () => ({ tools: described(TOOLS).map((tool) => ({ ...tool, inputSchema: INPUT_SCHEMA })) }));
  on(types.CallToolRequestSchema, (params, extra) => TOOLS[params.name](params.arguments, extra));
  on(types.ListPromptsRequestSchema, () => ({ prompts: described(PROMPTS) }));
  on(types.GetPromptRequestSchema, (params) => ({
    messages: PROMPTS[params.name](params.arguments).map((content) => ({ role: "user", content })),
  }));
  on(types.ListResourcesRequestSchema, () => ({ resources: [{ uri: "test://static-text", name: "text", description: "Text." }] }));
  on(types.ReadResourceRequestSchema, ({ uri }) => ({
    contents: [uri.endsWith("binary") ? { uri, mimeType: "image/png", blob: BYTES } : { uri, mimeType: "text/plain", text: `At ${uri}.` }],
  }));
  on(types.SubscribeRequestSchema, () => ({}));
  on(types.UnsubscribeRequestSchema, () => ({}));
  on(types.CompleteRequestSchema, () => ({ completion: { values: ["parrot"] } }));
  return server;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await createServer().connect(new StdioServerTransport());
