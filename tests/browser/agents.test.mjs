// The page of the journals that real agents write through the hook, against a scripted model.

import assert from "node:assert/strict";
import fs from "node:fs";
import { it } from "node:test";
import { pageOf, towerTool } from "./journals.mjs";
import { inEachBrowser } from "./rig.mjs";

/** @typedef {{name: string, input: object | string}} Call */

// By its address, so that tsc leaves that package to its own checks.
const { PROJECT, Sandbox } = await import(new URL("../interop/agents/sandbox.mjs", import.meta.url).href);

const LARGE = "a line of notes\n".repeat(700);
const QUOTED = String.raw`echo "café\tbar"`;
const TRIAL = "[permission]\ndefault = 'ask'\nenforce = false\n[[permission.deny]]\nname = 'no-folders'\ncommand = 'mkdir'\n";

/** @type {Record<string, {shell: (command: string) => Call, create: (file: string) => Call}>} */
const AGENTS = {
  claude: {
    shell: (command) => ({ name: "Bash", input: { command } }),
    create: (file) => ({ name: "Write", input: { content: LARGE, file_path: `${PROJECT}/${file}` } }),
  },
  codex: {
    shell: (cmd) => ({ name: "exec_command", input: { cmd } }),
    create: (file) => ({ name: "apply_patch", input: `*** Begin Patch\n*** Add File: ${file}\n${LARGE.replace(/^(?=.)/gm, "+")}*** End Patch\n` }),
  },
  copilot: {
    shell: (command) => ({ name: "bash", input: { command } }),
    create: (file) => ({ name: "create", input: { file_text: LARGE, path: `${PROJECT}/${file}` } }),
  },
  gemini: {
    shell: (command) => ({ name: "run_shell_command", input: { command } }),
    create: (file) => ({ name: "write_file", input: { content: LARGE, file_path: file } }),
  },
};

/** @type {(agent: string) => Promise<string>} The starter's packs are enforced, and a file on trial asks by default. */
async function journalWrittenBy(agent) {
  const sandbox = new Sandbox();
  try {
    const { shell, create } = AGENTS[agent];
    await sandbox.run("git", "init", "--quiet");
    await sandbox.run("git", "remote", "add", "origin", "https://example.org/acme/shop.git");
    await sandbox.run("tower-tool", "init", "--agent", agent);
    await sandbox.run("tower-tool", "trust");
    fs.mkdirSync(sandbox.file("../home/.config/tower-tool"), { recursive: true });
    fs.writeFileSync(sandbox.file("../home/.config/tower-tool/tower-tool.toml"), TRIAL);
    await sandbox.converse(agent, [shell(QUOTED), create("notes.md"), shell("ls"), shell("cat .env"), shell("mkdir made")]);
    return fs.readFileSync(sandbox.file("../home/.local/state/tower-tool/journal.jsonl"), "utf8");
  } finally {
    sandbox.remove();
  }
}

let journal = "";
for (const agent of Object.keys(AGENTS)) journal += await journalWrittenBy(agent);
const PAGE = pageOf("agents", journal);

it("the agents' trial gives a rule for all their shells", () => {
  const rules = towerTool("report", "agents.jsonl", "--rules");
  assert.match(rules, /tool = "bash"\ncommand = [^\]]*"ls \*",? {2}# 4 calls/);
  assert.doesNotMatch(rules, /mkdir|"cat/);
});

inEachBrowser((open) => {
  it("shows each agent's calls in the words of the command", async (t) => {
    const reader = await open(t, `${PAGE}#sort=time`);
    const logged = towerTool("log", "agents.jsonl").trimEnd().split("\n").slice(1);
    const [times, outcomes, rows] = [await reader.texts("#rows time"), await reader.texts("#rows .outcome"), await reader.rows()];
    assert.deepEqual([logged.length, rows.length], [20, 20]);
    logged.forEach((line, at) => assert.ok([times[at], outcomes[at], rows[at]].every((cell) => line.includes(cell)), `${rows[at]} in ${line}`));
    assert.deepEqual((await reader.texts("[data-facet=repository] td")).slice(0, 3), ["example.org/acme/shop", "20", "4"]);
    await reader.choose("agent", "codex");
    assert.deepEqual(await reader.rows(), [QUOTED, "add notes.md", "ls", "cat .env", "mkdir made"]);
  });

  it("finds what was refused, what would be, a quoted command and each large write", async (t) => {
    const reader = await open(t, PAGE);
    for (const [total, words] of [["Refused", "cat .env"], ["Trial: would deny", "mkdir made"]]) {
      await reader.press("#totals", total);
      assert.deepEqual(await reader.rows(), Array(4).fill(words));
    }
    await reader.press("#totals", "Calls");
    assert.deepEqual(await reader.search(QUOTED.normalize("NFD")), Array(4).fill(QUOTED));
    await reader.search("notes.md");
    assert.equal(await reader.count(), 8, "the writes, and the listings that have the file");
    await reader.press("#scopes", "Paths");
    assert.deepEqual(await reader.texts("#rows .what"), ["notes.md", "notes.md", "add notes.md", "notes.md"]);
  });
});
