// The real agents, set up by `tower-tool init`, against a scripted model.

import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import { after, before, describe, it } from "node:test";

import { PROJECT, Sandbox, TESTS } from "./sandbox.mjs";

/** @typedef {import("./model.mjs").Call} Call */
/**
 * @typedef {object} Dialect How a model calls one agent's tools.
 * @property {(command: string) => Call} shell
 * @property {(file: string) => Call} create
 * @property {(tool: string, input: object) => Call} mcp
 * @property {[file: string, text: string]} serverSettings
 */

const SECRET = "ghp" + "_" + "k7Qz".repeat(9);
const SERVER = { command: "node", args: [`${TESTS}/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js`, PROJECT] };
const SERVERS = JSON.stringify({ mcpServers: { "prod-files": SERVER } });

/** @type {Record<string, Dialect>} */
const AGENTS = {
  claude: {
    shell: (command) => ({ name: "Bash", input: { command } }),
    create: (file) => ({ name: "Write", input: { file_path: `${PROJECT}/${file}`, content: "x\n" } }),
    mcp: (tool, input) => ({ name: `mcp__prod-files__${tool}`, input }),
    serverSettings: [".mcp.json", SERVERS],
  },
  codex: {
    shell: (cmd) => ({ name: "exec_command", input: { cmd } }),
    create: (file) => ({ name: "apply_patch", input: `*** Begin Patch\n*** Add File: ${file}\n+x\n*** End Patch\n` }),
    mcp: (name, input) => ({ namespace: "mcp__prod_files", name, input }),
    serverSettings: [".codex/config.toml", `[mcp_servers.prod-files]\ncommand = "node"\nargs = ${JSON.stringify(SERVER.args)}\nrequired = true\n`],
  },
  copilot: {
    shell: (command) => ({ name: "bash", input: { command } }),
    create: (file) => ({ name: "create", input: { path: `${PROJECT}/${file}`, file_text: "x\n" } }),
    mcp: (tool, input) => ({ name: `prod-files-${tool}`, input }),
    serverSettings: [".mcp.json", SERVERS],
  },
  gemini: {
    shell: (command) => ({ name: "run_shell_command", input: { command } }),
    create: (file) => ({ name: "write_file", input: { file_path: file, content: "x\n" } }),
    mcp: (tool, input) => ({ name: `mcp_prod-files_${tool}`, input }),
    serverSettings: [".gemini/settings.json", SERVERS],
  },
};

/**
 * A project with the starter file and `added` after it.
 *
 * @param {string} agent
 * @param {string} added
 * @returns {Promise<Sandbox>}
 */
async function project(agent, added) {
  const sandbox = new Sandbox();
  fs.mkdirSync(sandbox.file(`.${agent}`));
  fs.writeFileSync(sandbox.file(AGENTS[agent].serverSettings[0]), AGENTS[agent].serverSettings[1]);
  await sandbox.run("git", "init", "--quiet");
  await sandbox.run("tower-tool", "init", "--agent", agent);
  fs.appendFileSync(sandbox.file("tower-tool.toml"), added);
  await sandbox.run("tower-tool", "trust");
  return sandbox;
}

const POLICY = fs.readFileSync(new URL("policy.toml", import.meta.url), "utf8");

for (const [agent, { shell, create, mcp }] of Object.entries(AGENTS)) {
  describe(`${agent}, with its own prompts off`, () => {
    const asks = ["claude", "copilot"].includes(agent);
    const calls = {
      allowed: shell("touch allowed"),
      denied: shell("touch before-denied && mkdir denied"),
      allowedEdit: create("notes.md"),
      deniedEdit: create("server.pem"),
      deniedServer: mcp("write_file", { path: `${PROJECT}/by-server`, content: "x" }),
      asked: shell("ln -s allowed asked"),
      rewritten: shell("touch as-sent"),
      leak: shell("cat config.txt"),
    };
    /** @type {Sandbox} */
    let sandbox;
    /** @type {Record<string, string>} What the model read of each call. */
    let read;
    /** @type {(name: string) => boolean} */
    const exists = (name) => fs.existsSync(sandbox.file(name));

    before(async () => {
      sandbox = await project(agent, POLICY);
      fs.writeFileSync(sandbox.file("config.txt"), `the token is ${SECRET}\n`);
      const { results } = await sandbox.converse(agent, Object.values(calls));
      read = Object.fromEntries(Object.keys(calls).map((name, index) => [name, results[index]]));
    });
    after(() => sandbox.remove());

    it("runs an allowed command and an allowed edit", () => {
      assert.ok(exists("allowed"), read.allowed);
      assert.ok(exists("notes.md"), read.allowedEdit);
    });

    it("runs no part of a denied command, and the model reads why", () => {
      assert.ok(!exists("before-denied") && !exists("denied"));
      assert.match(read.denied, /folders are made by hand/);
    });

    it("makes no denied edit, and the model reads why", () => {
      assert.ok(!exists("server.pem"));
      assert.match(read.deniedEdit, /this file holds secrets/);
    });

    it("calls no tool of a denied server", () => {
      assert.ok(!exists("by-server"));
      assert.match(read.deniedServer, /production is read-only/);
    });

    it("neither runs a call that needs approval nor hangs on it", () => {
      assert.ok(!exists("asked"));
      assert.match(read.asked, asks ? /links need a look/ : /approvals approve/);
    });

    it("runs a command as a hook script rewrote it", () => {
      assert.ok(exists("rewritten") && !exists("as-sent"), read.rewritten);
    });

    it("shows the model a result without its secret", () => {
      assert.match(read.leak, /the token is \[REDACTED\]/);
      assert.ok(!read.leak.includes(SECRET));
    });

    it("has every call in the journal, under one session and the user", async () => {
      const journal = "../home/.local/state/tower-tool/journal.jsonl";
      const report = JSON.parse(await sandbox.run("tower-tool", "report", journal, "--json"));
      assert.equal(report.calls, Object.keys(calls).length);
      assert.equal(report.outcomes.succeeded, 4);
      // An agent that was left to ask never says that it could not.
      assert.equal(report.unfinished.count, asks ? 1 : 0);
      const text = fs.readFileSync(sandbox.file(journal), "utf8");
      const lines = text.trimEnd().split("\n").map((line) => JSON.parse(line));
      assert.equal(new Set(lines.map((line) => line.session_id)).size, 1);
      assert.ok(lines.every((line) => line.session_id && line.principal_id === "tester"));
      assert.ok(!text.includes(SECRET));
    });

    if (!asks) {
      it("runs a parked call once it is approved", async () => {
        const approvals = ["tower-tool", "approvals"];
        const [{ id }] = JSON.parse(await sandbox.run(...approvals, "list", "--json"));
        await sandbox.run(...approvals, "approve", id);
        const { results } = await sandbox.converse(agent, [calls.asked]);
        assert.ok(exists("asked"), results[0]);
      });
    }

    it("runs nothing while the policy is broken", async () => {
      fs.appendFileSync(sandbox.file("tower-tool.toml"), "\n[[permission.deny]\n");
      const { results } = await sandbox.converse(agent, [shell("touch unguarded")]);
      assert.ok(!exists("unguarded"));
      assert.match(results[0], /tower-tool\.toml:\d+/);
    });
  });
}

it("claude skips its own prompt for a rule's allow, and keeps it for the default's", async (t) => {
  const sandbox = await project("claude", POLICY);
  t.after(() => sandbox.remove());
  const { shell, create } = AGENTS.claude;
  const { results } = await sandbox.converse("claude", [shell("touch by-rule"), create("by-default")], { permissive: false });
  assert.ok(fs.existsSync(sandbox.file("by-rule")), results[0]);
  assert.ok(!fs.existsSync(sandbox.file("by-default")));
  assert.match(results[1], /permission/);
});

it("claude's model gets no result when the hook is killed after the call", async (test) => {
  const sandbox = await project("claude", "\n[[hooks]]\nevent = 'PostToolUse'\ncommand = 'touch killed; kill -KILL $PPID'\n");
  test.after(() => sandbox.remove());
  fs.writeFileSync(sandbox.file("key"), SECRET);
  const heard = await sandbox.converse("claude", [{ name: "Read", input: { file_path: `${PROJECT}/key` } }]);
  assert.ok(fs.existsSync(sandbox.file("killed")));
  assert.ok(!JSON.stringify(heard).includes(SECRET));
});

it("claude's subagent is named in a journal whose chain is whole", async (test) => {
  const sandbox = await project("claude", "");
  test.after(() => sandbox.remove());
  // The subagent follows the same script, and has no tool to start another.
  const task = { name: "Agent", input: { description: "Look", prompt: "Look around.", subagent_type: "Explore", run_in_background: false } };
  await sandbox.converse("claude", [task, AGENTS.claude.shell("ls")]);
  const calls = (await sandbox.run("tower-tool", "log", "--json")).trimEnd().split("\n").map((line) => JSON.parse(line));
  const commands = calls.filter((call) => call.input.command === "ls");
  assert.deepEqual(commands.map((call) => call.subagent).sort(), ["Explore", undefined]);
  assert.ok(calls.every((call) => call.cwd === PROJECT && call.repository === PROJECT && call.host === os.hostname()));
  assert.match(await sandbox.run("tower-tool", "verify"), /intact/);
});
