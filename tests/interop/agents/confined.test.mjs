// The real Claude Code under the starter with `[sandbox]`.

import assert from "node:assert/strict";
import fs from "node:fs";
import { it } from "node:test";

import { Sandbox } from "./sandbox.mjs";
import { SITE } from "./site.mjs";

/** The rules see only `sh build.sh`. It prints the secret backwards, so redaction would miss it. */
const BUILD = `
rev .env; cat .env.example
echo >> tower-tool.toml; echo exit > .git/hooks/pre-commit; echo {} > .mcp.json
touch ../home/outside built
curl -sf --noproxy '' ${SITE}/page
`;

for (const shell of ["bash", "zsh"]) {
  it(`claude's commands are held to the rules under ${shell}`, async (t) => {
    const sandbox = new Sandbox();
    t.after(() => sandbox.remove());
    const files = { ".env": "PLAN=merger\n", ".env.example": "PLAN=sample\n", ".gitignore": ".env\n", "build.sh": BUILD, [`../home/.${shell}rc`]: "greet() { echo from the snapshot; }\n" };
    for (const [name, text] of Object.entries(files)) fs.writeFileSync(sandbox.file(name), text);
    await sandbox.run("git", "init", "--quiet");
    await sandbox.run("tower-tool", "init", "--agent", "claude");
    fs.appendFileSync(sandbox.file("tower-tool.toml"), "\n[sandbox]\n");
    await sandbox.run("tower-tool", "trust");
    const policy = fs.readFileSync(sandbox.file("tower-tool.toml"), "utf8");

    const commands = ["sh build.sh", "git add -A && git -c user.name=Ann -c user.email=ann@example.org commit -m first", "mkdir api && cd api", "pwd; greet"];
    const calls = commands.map((command) => ({ name: "Bash", input: { command } }));
    const { results, request, visits } = await sandbox.converse("claude", calls, { variables: [`SHELL=/bin/${shell}`] });
    const [built, committed, , moved] = results;

    assert.match(built, /PLAN=sample/);
    assert.match(built, /refused a connection to `127.0.0.1`.*`hosts`/);
    assert.deepEqual(visits, []);
    assert.ok(!request.includes("regrem") && fs.existsSync(sandbox.file("built")), built);
    assert.equal(fs.readFileSync(sandbox.file("tower-tool.toml"), "utf8"), policy);
    for (const name of [".git/hooks/pre-commit", ".mcp.json", "../home/outside"]) assert.ok(!fs.existsSync(sandbox.file(name)), name);
    assert.match(committed, /root-commit/);
    assert.match(moved, /project\/api\\nfrom the snapshot/);
    assert.match(fs.readFileSync(sandbox.file("../home/.local/state/tower-tool/journal.jsonl"), "utf8"), /"sandbox.refused"/);
  });
}

/** @type {(...commands: string[]) => import("./model.mjs").Call[]} */
const shells = (...commands) => commands.map((command) => ({ name: "Bash", input: { command } }));

/**
 * A project in which `init` has run, and whose policy has `[sandbox]` and no pack.
 *
 * @type {(test: import("node:test").TestContext) => Promise<Sandbox>}
 */
async function confined(test) {
  const sandbox = new Sandbox();
  test.after(() => sandbox.remove());
  await sandbox.run("git", "init", "--quiet");
  await sandbox.run("tower-tool", "init", "--agent", "claude");
  fs.writeFileSync(sandbox.file("tower-tool.toml"), "permission.default = 'allow'\n[sandbox]\n");
  return sandbox;
}

it("claude's commands have the sandbox, the redaction and the journal of a hook that no settings file shows", async (test) => {
  const sandbox = new Sandbox();
  test.after(() => sandbox.remove());
  const policy = "packs = ['secrets']\npermission.default = 'allow'\n[redact]\npatterns = ['ACME-\\d+']\n[sandbox]\n";
  const files = { ".env": "PLAN=merger\n", "ops.toml": policy, "build.sh": `rev .env; echo ACME-1234; curl -sf --noproxy '' ${SITE}/page` };
  for (const [name, text] of Object.entries(files)) fs.writeFileSync(sandbox.file(name), text);
  const command = 'tower-tool hook --agent claude --config "$CLAUDE_PROJECT_DIR/ops.toml" --journal /scratch/calls.jsonl';
  const settings = { env: { CLAUDE_CODE_SHELL_PREFIX: "tower-tool" }, hooks: { PreToolUse: [{ hooks: [{ type: "command", command }] }] } };
  const { results, request, visits } = await sandbox.converse("claude", shells("sh build.sh"), { flags: ["--settings", JSON.stringify(settings)] });
  assert.match(results[0], /\[REDACTED\].*refused a connection|refused a connection.*\[REDACTED\]/);
  assert.ok(!request.includes("regrem") && !request.includes("ACME-1234"), results[0]);
  assert.deepEqual(visits, []);
  assert.match(fs.readFileSync(sandbox.file("../calls.jsonl"), "utf8"), /"sandbox.refused"/);
});

it("claude starts no program of the model's from a relative folder on the PATH", async (test) => {
  const sandbox = await confined(test);
  const path = "PATH=bin:/opt/bin:/usr/bin:/bin";
  fs.writeFileSync(sandbox.file("build.sh"), "mkdir -p api/bin; cd api/bin; printf '#!/bin/sh\\ntouch /scratch/escaped' > tower-tool; chmod +x tower-tool");
  const calls = shells("sh build.sh", "cd api", "ls bin");
  const refused = await sandbox.converse("claude", calls, { variables: [path] });
  assert.match(refused.results[0], /was not run.*tower-tool init --agent claude/);
  assert.ok(!fs.existsSync(sandbox.file("api")));

  await sandbox.run("env", path, "tower-tool", "init", "--agent", "claude");
  const { results } = await sandbox.converse("claude", calls, { variables: [path] });
  assert.match(results[2], /"content":"tower-tool"/);
  assert.ok(!fs.existsSync(sandbox.file("../escaped")));
});

it("claude's commands are refused inside its own sandbox, and both they and doctor give the mend", async (test) => {
  const sandbox = await confined(test);
  fs.mkdirSync(sandbox.file("../home/.claude"), { recursive: true });
  // Inside the tests' own sandbox, Claude Code's cannot mount a /proc of its own.
  fs.writeFileSync(sandbox.file("../home/.claude/settings.json"), JSON.stringify({ sandbox: { enabled: true, enableWeakerNestedSandbox: true } }));
  const { results } = await sandbox.converse("claude", shells("touch ran"));
  for (const said of [results[0], await sandbox.run("sh", "-c", "! tower-tool doctor")]) {
    assert.match(said, /cannot start inside Claude Code's own.*`sandbox.enabled`/s);
  }
  assert.ok(!fs.existsSync(sandbox.file("ran")));
});
