// Runs inside the sandbox: one agent against the scripted model. Prints what the model heard.

import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { attend, inTerminal } from "./attend.mjs";
import { serve } from "./model.mjs";
import { serveSite } from "./site.mjs";
import { serveTracker } from "./tracker.mjs";

/** @type {{ agent: string, calls: import("./model.mjs").Call[], permissive: boolean, prompt: string, flags: string[], asSetUp: boolean, attended: boolean }} */
const { agent, calls, permissive, prompt, flags: more, asSetUp, attended } = JSON.parse(process.argv[2]);
const KEY = "made-up-key";

/** @type {(file: string) => string} */
const installed = (file) => fileURLToPath(new URL(`node_modules/${file}`, import.meta.url));

/** @type {(file: string, text: string) => void} */
function writeAtHome(file, text) {
  const whole = path.join(os.homedir(), file);
  fs.mkdirSync(path.dirname(whole), { recursive: true });
  // `tower-tool` may have registered the hook there.
  const old = file.endsWith("settings.json") && fs.existsSync(whole) && JSON.parse(fs.readFileSync(whole, "utf8"));
  fs.writeFileSync(whole, old ? JSON.stringify({ ...old, ...JSON.parse(text) }) : text);
}

/**
 * How to start each agent. Its own prompts are off, so that only the hook can stop a call.
 * Claude Code and Copilot CLI keep them unless `permissive` is set.
 *
 * @type {Record<string, (url: string, permissive: boolean) => { command: string[], env: Record<string, string> }>}
 */
const AGENTS = {
  claude: (url, permissive) => ({
    command: [installed(`@anthropic-ai/claude-code-linux-${process.arch}/claude`), "-p", prompt, ...more, "--permission-mode", permissive ? "bypassPermissions" : "default"],
    env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: KEY, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
  }),
  codex(url) {
    const settings = [
      'model = "gpt-5.5"',
      'model_provider = "scripted"',
      `model_providers.scripted = { name = "scripted", base_url = "${url}/v1", env_key = "SCRIPTED_KEY" }`,
    ];
    if (!asSetUp) writeAtHome(".codex/config.toml", [...settings, `projects.${JSON.stringify(process.cwd())}.trust_level = "trusted"`].join("\n"));
    // A person would trust the hook with /hooks. This flag is Codex's way for a run without one.
    const setUp = asSetUp ? settings.flatMap((setting) => ["-c", setting]) : ["--dangerously-bypass-hook-trust"];
    const flags = [...setUp, "--skip-git-repo-check", "--sandbox", "danger-full-access"];
    return { command: [process.execPath, installed("@openai/codex/bin/codex.js"), "exec", ...flags, ...more, prompt], env: { SCRIPTED_KEY: KEY } };
  },
  copilot(url, permissive) {
    const trust = ".copilot/config.json";
    if (!fs.existsSync(path.join(os.homedir(), trust))) writeAtHome(trust, JSON.stringify({ trustedFolders: ["/scratch/project"] }));
    // It gives OpenAI's models `apply_patch` in place of `create` and `edit`.
    const provider = calls.some(({ name }) => name === "apply_patch")
      ? { COPILOT_PROVIDER_WIRE_API: "responses", COPILOT_PROVIDER_BASE_URL: `${url}/v1`, COPILOT_MODEL: "gpt-5.5" }
      : { COPILOT_PROVIDER_TYPE: "anthropic", COPILOT_PROVIDER_BASE_URL: url, COPILOT_MODEL: "claude-sonnet-4.5" };
    return {
      command: [installed(`@github/copilot-linux-${process.arch}/copilot`), ...(permissive ? ["--allow-all"] : []), ...more, attended ? "-i" : "-p", prompt],
      env: { ...provider, COPILOT_OFFLINE: "true", COPILOT_PROVIDER_API_KEY: KEY },
    };
  },
  gemini(url) {
    const settings = { security: { auth: { selectedType: "gemini-api-key" } }, privacy: { usageStatisticsEnabled: false } };
    if (!asSetUp) writeAtHome(".gemini/settings.json", JSON.stringify(settings));
    if (!asSetUp) writeAtHome(".gemini/trustedFolders.json", JSON.stringify({ [process.cwd()]: "TRUST_FOLDER" }));
    const flags = ["--model", "gemini-2.5-flash", "--approval-mode", "yolo"];
    return {
      command: [process.execPath, installed("@google/gemini-cli/bundle/gemini.js"), ...flags, ...more, "-p", prompt],
      env: { GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: KEY, GEMINI_CLI_NO_RELAUNCH: "true" },
    };
  },
};

const [model, site, tracker] = [await serve(calls), await serveSite(), await serveTracker()];
const { command, env } = AGENTS[agent](model.url, permissive);
const [program, ...words] = attended ? inTerminal(command) : command;
const child = spawn(program, words, { env: { ...process.env, ...env }, stdio: [process.env.PIPED || attended ? "pipe" : "ignore", attended ? "pipe" : 2, 2] });
const exit = once(child, "exit");
const questions = attended ? await attend(child, () => model.heard.results.length === calls.length) : 0;
child.stdin?.end(process.env.PIPED);
[process.exitCode] = await exit;
model.close();
site.close();
tracker.close();
console.log(JSON.stringify({ ...model.heard, visits: site.visits, questions }));
