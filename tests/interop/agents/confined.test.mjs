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
