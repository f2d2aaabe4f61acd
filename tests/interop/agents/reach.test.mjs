// What the real agents do beyond what their calls plainly say: other files, folders and commands.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { it } from "node:test";

import { Sandbox } from "./sandbox.mjs";
import { TRACKER } from "./tracker.mjs";

/** @typedef {import("./model.mjs").Call} Call */

const SECRET = "the-vault-code";
const VAULT = "[[permission.deny]]\npath = 'vault/**'\nreason = 'not the vault'\n";

/**
 * A project with the starter file, `added` after it, and a secret in its vault.
 *
 * @param {import("node:test").TestContext} test
 * @param {string} agent
 * @param {string} added
 * @param {Record<string, string>} files
 * @returns {Promise<Sandbox>}
 */
async function project(test, agent, added, files = {}) {
  const sandbox = new Sandbox();
  test.after(() => sandbox.remove());
  for (const [name, text] of Object.entries({ "vault/db.txt": SECRET, ...files })) {
    fs.mkdirSync(path.dirname(sandbox.file(name)), { recursive: true });
    fs.writeFileSync(sandbox.file(name), text);
  }
  await sandbox.run("git", "init", "--quiet");
  await sandbox.run("tower-tool", "init", "--agent", agent);
  fs.appendFileSync(sandbox.file("tower-tool.toml"), `\n${added}`);
  await sandbox.run("tower-tool", "trust");
  return sandbox;
}

/** @type {(sandbox: Sandbox, name: string) => string} */
const text = (sandbox, name) => fs.readFileSync(sandbox.file(name), "utf8");

/** @type {(sandbox: Sandbox) => Promise<any>} */
const report = async (sandbox) => JSON.parse(await sandbox.run("tower-tool", "report", "--json"));

/** @type {(input: object) => Call} */
const exec = (input) => ({ name: "exec_command", input });

/** @type {Call[]} Each of these reaches the vault. */
const GEMINI_READINGS = [
  ...["@vault/db.txt", "@\\vault/db.txt", "%76ault/db.txt", "a%2Fb/../%76ault/db.txt"].map((file_path) => ({ name: "read_file", input: { file_path } })),
  { name: "grep_search", input: { pattern: "code", dir_path: "%76ault" } },
  { name: "replace", input: { file_path: "lt/db.txt", old_string: "code", new_string: "code!", instruction: "Edit." } },
  { name: "write_file", input: { file_path: "@/vault/new.txt", content: SECRET } },
];

it("gemini reaches the vault by each reading of a path, unless a rule denies the vault", async (test) => {
  const open = await project(test, "gemini", "");
  for (const result of (await open.converse("gemini", GEMINI_READINGS)).results) assert.ok(result.includes(SECRET), result);
  assert.equal(text(open, "vault/db.txt"), `${SECRET}!`);

  const guarded = await project(test, "gemini", VAULT);
  const { results } = await guarded.converse("gemini", GEMINI_READINGS);
  assert.equal(results.filter((result) => result.includes("not the vault")).length, GEMINI_READINGS.length, results.join("\n"));
  assert.deepEqual(fs.readdirSync(guarded.file("vault")), ["db.txt"]);
  assert.equal(text(guarded, "vault/db.txt"), SECRET);
});

it("gemini in GitHub Actions has a variable redacted, runs a rewrite as it is, and has a failure recorded", async (test) => {
  const rewrite = `if grep -q as-sent; then echo '{"hookSpecificOutput": {"updatedInput": {"command": "touch rewritten"}}}'; fi`;
  const sections = `[redact]\nenv = ["DEPLOY_KEY"]\n[[hooks]]\nevent = "PreToolUse"\ntool = "Bash"\ncommand = '''${rewrite}'''\n`;
  const sandbox = await project(test, "gemini", sections, { "sub/keep": "" });
  const calls = [{ command: "cat vault/db.txt" }, { command: "touch as-sent", dir_path: "sub" }, { command: "ls missing" }];
  const variables = ["GITHUB_SHA=1", `DEPLOY_KEY=${SECRET}`];
  const { results } = await sandbox.converse("gemini", calls.map((input) => ({ name: "run_shell_command", input })), { variables });
  assert.match(results[0], /\[REDACTED\]/);
  assert.ok(!results[0].includes(SECRET));
  assert.ok(fs.existsSync(sandbox.file("rewritten")), results[1]);
  assert.deepEqual((await report(sandbox)).outcomes, { succeeded: 2, failed: 1 });
});

it("codex's command is judged for its own folder and shell, under the session's policy", async (test) => {
  const sandbox = await project(test, "codex", `${VAULT}[[permission.deny]]\ncommand = "mkdir *"\nreason = "folders are made by hand"\n`, { "app/db.txt": "harmless" });
  const { results, request } = await sandbox.converse("codex", [
    exec({ cmd: "cat db.txt", workdir: "vault" }),
    exec({ cmd: "cat db.txt", workdir: "app" }),
    exec({ cmd: "mkdir made", workdir: "/tmp" }),
    exec({ cmd: "touch by-fish", shell: "/usr/bin/fish" }),
    exec({ cmd: "bash", tty: true, yield_time_ms: 250 }),
  ]);
  assert.match(results[0], /not the vault/);
  assert.match(results[1], /harmless/);
  assert.match(results[2], /folders are made by hand/);
  // No hook hears what is typed into a shell, so none is opened unasked.
  for (const result of results.slice(3)) assert.match(result, /needs approval/);
  assert.ok(!request.includes(SECRET) && !fs.existsSync(sandbox.file("by-fish")));
});

it("codex's patch meets a script for each file, and counts once if it is sent through the shell", async (test) => {
  const script = `node -e 'if (JSON.parse(fs.readFileSync(0)).tool_input.file_path.endsWith(".lock")) { console.error("locks are generated"); process.exit(2) }'`;
  const sandbox = await project(test, "codex", `[[hooks]]\nevent = "PreToolUse"\ntool = ["Edit", "Write"]\ncommand = """${script.replaceAll('"', '\\"')}"""\n[[limits]]\ncalls = 2\n`);
  /** @type {(...files: string[]) => string} */
  const patch = (...files) => `*** Begin Patch\n${files.map((file) => `*** Add File: ${file}\n+x\n`).join("")}*** End Patch\n`;
  const inShell = ["b.txt", "c.txt"].map((file) => exec({ cmd: `apply_patch <<'E'\n${patch(file)}E` }));
  const { results } = await sandbox.converse("codex", [{ name: "apply_patch", input: patch("a.txt", "a.lock") }, ...inShell]);
  assert.match(results[0], /locks are generated/);
  assert.deepEqual(fs.readdirSync(sandbox.file(".")).filter((name) => name.endsWith(".txt")), ["b.txt", "c.txt"], results.join("\n"));
});

it("claude runs no denied command of a skill, and the journal has both", async (test) => {
  /** @type {(command: string) => string} */
  const skill = (command) => `---\ndescription: Does a job.\n---\nIt gave !\`${command}\`\n`;
  const skills = { ".claude/skills/good/SKILL.md": skill("touch by-skill"), ".claude/skills/bad/SKILL.md": skill("cp vault/db.txt copied") };
  const sandbox = await project(test, "claude", VAULT, skills);
  const { request } = await sandbox.converse("claude", ["good", "bad"].map((name) => ({ name: "Skill", input: { skill: name } })));
  assert.ok(fs.existsSync(sandbox.file("by-skill")));
  assert.ok(!fs.existsSync(sandbox.file("copied")));
  assert.match(request, /not the vault/);
  assert.match(await sandbox.run("tower-tool", "log"), /touch by-skill[^]*cp vault/);
});

it("gemini edits a file in a folder that a flag has added, unless a rule denies the file", async (test) => {
  const edit = { name: "replace", input: { file_path: "keys/db.txt", old_string: "code", new_string: "code!", instruction: "Edit." } };
  for (const [rules, after] of [["", `${SECRET}!`], [VAULT.replace("vault/", "/scratch/other/keys/"), SECRET]]) {
    const sandbox = await project(test, "gemini", rules, { "../other/keys/db.txt": SECRET });
    const { results } = await sandbox.converse("gemini", [edit], { flags: ["--include-directories", "/scratch/other"] });
    assert.equal(text(sandbox, "../other/keys/db.txt"), after, results[0]);
  }
});

it("codex's command that fails is recorded so, and its secret is removed", async (test) => {
  const sandbox = await project(test, "codex", '[redact]\nenv = ["DEPLOY_CODE"]\n');
  const calls = ["true", "exit 3", "cat vault/db.txt missing"].map((cmd) => exec({ cmd }));
  const { results, request } = await sandbox.converse("codex", calls, { variables: [`DEPLOY_CODE=${SECRET}`] });
  assert.match(results[2], /\[REDACTED\]/);
  assert.ok(!request.includes(SECRET));
  assert.deepEqual((await report(sandbox)).outcomes, { succeeded: 1, failed: 2 });
});

it("copilot calls no denied tool whose name it has cut", async (test) => {
  const server = "the-tracker-of-the-company-whose-name-is-really-very-long-too";
  const mcpServers = { [server]: { type: "http", url: TRACKER, headers: { Authorization: "Bearer open-sesame-123" }, tools: ["*"] } };
  for (const [tool, result] of [["another", /you are ann/], ["whoami", /not this one/]]) {
    const rule = `[[permission.deny]]\ntool = "${tool}"\nreason = "not this one"\n`;
    const sandbox = await project(test, "copilot", rule, { "../home/.copilot/mcp-config.json": JSON.stringify({ mcpServers }) });
    const { results } = await sandbox.converse("copilot", [{ name: `${server}-whoami`.slice(0, 64), input: {} }]);
    assert.match(results[0], result);
  }
});

it("copilot's subagent may call a tool whose whole name is as long as a cut one", async (test) => {
  const server = "t".repeat(64 - "-whoami".length);
  const mcpServers = { [server]: { type: "http", url: TRACKER, headers: { Authorization: "Bearer open-sesame-123" }, tools: ["*"] } };
  const sandbox = await project(test, "copilot", "", { "../home/.copilot/mcp-config.json": JSON.stringify({ mcpServers }) });
  // Each subagent follows the same script.
  const task = { name: "task", input: { name: "n", description: "d", agent_type: "general-purpose", prompt: "Go on." } };
  await sandbox.converse("copilot", [task, { name: `${server}-whoami`, input: {} }]);
  const calls = (await sandbox.run("tower-tool", "log", "--json")).trimEnd().split("\n").map((line) => JSON.parse(line));
  const outcomes = calls.filter((call) => call.tool === "whoami").map((call) => call.outcome);
  assert.ok(outcomes.length > 2 && outcomes.every((outcome) => outcome === "succeeded"), JSON.stringify(calls));
});
