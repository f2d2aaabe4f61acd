// `tower-tool install --mcp` under the real agents, with the hook in front of the proxy.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { it } from "node:test";

import { PROJECT, Sandbox, TESTS } from "./sandbox.mjs";
import { OLD_TRACKER, TRACKER } from "./tracker.mjs";

const FILES = `${TESTS}/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js`;
const POLICY = "../home/.config/tower-tool/tower-tool.toml";
const ASK = '\n[[permission.ask]]\nserver = "prod-files"\ntool = "write_file"\nreason = "this changes production"\n';
/** The first adds to a file's text each time it is applied. The second keeps each event. */
const SCRIPTS = `
[[hooks]]
event = "PreToolUse"
tool = "write_file"
command = """node -e 'const { tool_input: input } = JSON.parse(fs.readFileSync(0));
  console.log(JSON.stringify({ hookSpecificOutput: { hookEventName: "PreToolUse", updatedInput: { ...input, content: input.content + "!" } } }))'"""

[[hooks]]
event = "PostToolUse"
command = "cat >> ${PROJECT}/reviews"
`;
const variables = ["TRACKER_TOKEN=open-sesame-123", `WORK=${PROJECT}`, `OLD_TRACKER=${OLD_TRACKER}`];

/**
 * Each agent's file with a local and two remote servers, and how its model calls them.
 *
 * @type {Record<string, { file: string, text: string, call: (server: string, tool: string, input: object) => import("./model.mjs").Call }>}
 */
const AGENTS = {
  claude: {
    file: ".mcp.json",
    text: JSON.stringify({
      mcpServers: {
        "prod-files": { command: "${NODE:-node}", args: [FILES, "${WORK}"] },
        tracker: { type: "http", url: TRACKER, headers: { Authorization: "Bearer ${TRACKER_TOKEN}" } },
        old: { type: "sse", url: "${OLD_TRACKER}", headers: { Authorization: "Bearer ${TRACKER_TOKEN}", "X-Key": "${UNSET:-}" } },
      },
    }),
    call: (server, tool, input) => ({ name: `mcp__${server}__${tool}`, input }),
  },
  codex: {
    file: ".codex/config.toml",
    text: [
      `[mcp_servers.prod-files]\ncommand = "node" # ours\nargs = ["${FILES}", "."]`,
      `[mcp_servers.tracker]\nurl = "${TRACKER}"\nbearer_token_env_var = "TRACKER_TOKEN"\nhttp_headers = { X-Team = "shop" }`,
      // Codex has no HTTP+SSE.
      `[mcp_servers.old]\nurl = "${TRACKER}?key=1"\nbearer_token_env_var = "TRACKER_TOKEN"\nenv_http_headers = { X-Key = "UNSET" }`,
    ]
      .map((server) => `${server}\nrequired = true\ndefault_tools_approval_mode = "approve"\n`)
      .join("\n"),
    call: (server, name, input) => ({ namespace: `mcp__${server.replace("-", "_")}`, name, input }),
  },
  copilot: {
    file: ".github/mcp.json",
    text: JSON.stringify({
      mcpServers: {
        "prod-files": { type: "local", command: "node", args: [FILES, "${WORK}"], tools: ["*"] },
        tracker: { type: "http", url: TRACKER, headers: { Authorization: "Bearer ${TRACKER_TOKEN}" }, tools: ["*"] },
        old: { type: "sse", url: "${OLD_TRACKER}", headers: { Authorization: "Bearer ${TRACKER_TOKEN}" }, tools: ["*"] },
      },
    }),
    call: (server, tool, input) => ({ name: `${server}-${tool}`, input }),
  },
  gemini: {
    file: ".gemini/settings.json",
    text: `// ours\n${JSON.stringify({
      mcpServers: {
        "prod-files": { command: "node", args: [FILES, "$WORK"] },
        tracker: { httpUrl: TRACKER, headers: { Authorization: "Bearer $TRACKER_TOKEN" } },
        old: { type: "sse", url: "$OLD_TRACKER", headers: { Authorization: "Bearer $TRACKER_TOKEN" } },
      },
    })}`,
    call: (server, tool, input) => ({ name: `mcp_${server}_${tool}`, input }),
  },
};

/** @type {(test: import("node:test").TestContext, agent: string) => Promise<Sandbox>} */
async function covered(test, agent) {
  const sandbox = new Sandbox();
  test.after(() => sandbox.remove());
  fs.mkdirSync(path.dirname(sandbox.file(AGENTS[agent].file)), { recursive: true });
  fs.writeFileSync(sandbox.file(AGENTS[agent].file), AGENTS[agent].text);
  await sandbox.run("git", "init", "--quiet");
  await sandbox.run("tower-tool", "install", "--mcp", AGENTS[agent].file);
  return sandbox;
}

/** @type {(sandbox: Sandbox) => Promise<string[]>} Each call's agent, tool and outcome. */
async function logged(sandbox) {
  const rows = (await sandbox.run("tower-tool", "log", "--json")).trim().split("\n").map((line) => JSON.parse(line));
  return rows.filter((row) => row.outcome && !row.event).map((row) => `${row.agent} ${row.tool} ${row.outcome}`);
}

for (const [agent, { file, text, call }] of Object.entries(AGENTS)) {
  const write = call("prod-files", "write_file", { path: `${PROJECT}/made`, content: "x" });
  const whoami = call("tracker", "whoami", {});

  it(`${agent} reaches its local and its remote servers through the proxy alone`, async (test) => {
    const sandbox = await covered(test, agent);
    const secret = call("prod-files", "write_file", { path: `${PROJECT}/.env`, content: "x" });
    const { results } = await sandbox.converse(agent, [write, secret, whoami, call("old", "whoami", {})], { variables });
    assert.ok(fs.existsSync(sandbox.file("made")) && !fs.existsSync(sandbox.file(".env")), results.join());
    for (const result of results.slice(2)) assert.match(result, /you are ann/);
    assert.deepEqual(await logged(sandbox), ["write_file succeeded", "write_file denied", "whoami succeeded", "whoami succeeded"].map((row) => `mcp ${row}`));
    await sandbox.run("tower-tool", "uninstall", "--mcp", file);
    assert.equal(fs.readFileSync(sandbox.file(file), "utf8"), text);
  });

  it(`${agent} with the hook and the proxy needs one approval, and counts and shows each call once`, async (test) => {
    const sandbox = await covered(test, agent);
    await sandbox.run("tower-tool", "install", "--agent", agent);
    fs.appendFileSync(sandbox.file(POLICY), `${ASK}another_person = true\n[store]\napprovals = true\n[[limits]]\ncalls = 2\nper_user = true\n`);
    const first = await sandbox.converse(agent, [write], { variables });
    assert.ok(!fs.existsSync(sandbox.file("made")));
    await sandbox.run("tower-tool", "approvals", "approve", first.results[0].match(/approve (\w{16})/)[1], "--user", "max");
    const { results } = await sandbox.converse(agent, [write, whoami, whoami], { variables });
    assert.ok(fs.existsSync(sandbox.file("made")), results[0]);
    assert.match(results[1], /you are ann/);
    assert.match(results[2], /budget of 2 calls/);
    const outcomes = ["write_file pending", "write_file succeeded", "whoami succeeded", "whoami denied"];
    assert.deepEqual(await logged(sandbox), outcomes.map((outcome) => `${agent} ${outcome}`));
  });

  it(`${agent} with the hook and the proxy has a call rewritten once, and each result reviewed once`, async (test) => {
    const sandbox = await covered(test, agent);
    await sandbox.run("tower-tool", "install", "--agent", agent);
    fs.appendFileSync(sandbox.file(POLICY), SCRIPTS);
    const { results } = await sandbox.converse(agent, [write, whoami], { variables });
    assert.equal(fs.readFileSync(sandbox.file("made"), "utf8"), "x!", results[0]);
    const reviewed = fs.readFileSync(sandbox.file("reviews"), "utf8").trim().split("\n").map((line) => JSON.parse(line).tool_name);
    assert.match(reviewed.join(), /^mcp_+prod.files_+write_file,mcp_+tracker_+whoami$/);
  });
}

const WRITE = AGENTS.claude.call("prod-files", "write_file", { path: `${PROJECT}/made`, content: "x" });

// Under `-p`, nobody answers the proxy's form. So a call that runs has had no question from the proxy.
it("claude's own prompt is the only question, and its no serves no later call", async (test) => {
  const sandbox = await covered(test, "claude");
  await sandbox.run("tower-tool", "install", "--agent", "claude");
  fs.appendFileSync(sandbox.file(POLICY), ASK);
  const person = JSON.stringify({ mcpServers: { person: { type: "http", url: TRACKER, headers: { Authorization: "Bearer open-sesame-123" } } } });
  const flags = ["--mcp-config", person, "--permission-prompt-tool", "mcp__person__prompt"];
  const { results } = await sandbox.converse("claude", [WRITE, WRITE], { variables, permissive: false, flags });
  assert.match(results[0], /not yet/);
  assert.ok(fs.existsSync(sandbox.file("made")), results[1]);
  assert.deepEqual(await logged(sandbox), ["claude write_file unknown", "claude write_file succeeded"]);
  const report = JSON.parse(await sandbox.run("tower-tool", "report", "--json"));
  assert.deepEqual([report.calls, report.waiting_for_people.questions], [2, 1]);
});

it("copilot's own prompt is the only question", async (test) => {
  const sandbox = await covered(test, "copilot");
  await sandbox.run("tower-tool", "install", "--agent", "copilot");
  fs.appendFileSync(sandbox.file(POLICY), ASK);
  const write = AGENTS.copilot.call("prod-files", "write_file", WRITE.input);
  const { results, questions } = await sandbox.converse("copilot", [write, write], { variables, attended: true });
  assert.ok(fs.existsSync(sandbox.file("made")), results[0]);
  assert.equal(questions, 2);
  assert.deepEqual(await logged(sandbox), ["copilot write_file succeeded", "copilot write_file succeeded"]);
});

it("a secret resource still counts when claude's session is resumed with a new proxy", async (test) => {
  const sandbox = await covered(test, "claude");
  await sandbox.run("tower-tool", "install", "--agent", "claude");
  const flow = '\n[flow]\nreads = ["resources/read", "ReadMcpResourceTool"]\nsecret = "resources/read"\n[[flow.allow]]\nserver = "prod-files"\nfree = ["path", "content"]\n';
  fs.appendFileSync(sandbox.file(POLICY), flow);
  // The hook sees Claude Code's own tool, which no entry names.
  const read = { name: "ReadMcpResourceTool", input: { server: "tracker", uri: "tracker://plans" } };
  assert.match((await sandbox.converse("claude", [read], { variables })).results[0], /the merger/);
  const { results } = await sandbox.converse("claude", [WRITE], { variables, flags: ["--continue"] });
  assert.match(results.at(-1), /secret result of `resources\/read`/);
  assert.ok(!fs.existsSync(sandbox.file("made")));
});

it("a script of claude's model gains no approval from an event of its own", async (test) => {
  const sandbox = await covered(test, "claude");
  fs.appendFileSync(sandbox.file(POLICY), ASK);
  const event = { hook_event_name: "PreToolUse", session_id: "s", cwd: PROJECT, tool_name: WRITE.name, tool_input: WRITE.input, tool_use_id: "call_1" };
  fs.writeFileSync(sandbox.file("event.json"), JSON.stringify(event));
  const script = { name: "Bash", input: { command: "exec tower-tool hook --agent claude < <(cat event.json)" } };
  const { results } = await sandbox.converse("claude", [script, WRITE], { variables });
  assert.match(results[0], /this changes production/);
  assert.match(results[1], /declined|needs approval/);
  assert.ok(!fs.existsSync(sandbox.file("made")));
});

it("a destination that claude's user has named needs no approval at the proxy either", async (test) => {
  const sandbox = await covered(test, "claude");
  await sandbox.run("tower-tool", "install", "--agent", "claude");
  fs.appendFileSync(sandbox.file(POLICY), '\n[[flow.allow]]\nserver = "prod-files"\nfree = ["content"]\n');
  const other = { ...WRITE, input: { path: `${PROJECT}/other`, content: "x" } };
  const { results } = await sandbox.converse("claude", [WRITE, other], { variables, prompt: `Write to ${PROJECT}/made` });
  assert.ok(fs.existsSync(sandbox.file("made")), results[0]);
  assert.ok(!fs.existsSync(sandbox.file("other")), results[1]);
});
