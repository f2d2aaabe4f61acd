// A person at Copilot CLI's terminal, who says yes to the hook's questions.

import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";

const QUESTION = "Do you want to allow this tool call?";
const PATIENCE = 60_000;

/** @type {(command: string[]) => string[]} */
export function inTerminal(command) {
  const line = command.map((word) => `'${word}'`).join(" ");
  return ["env", "TERM=xterm", "script", "-qefc", `stty cols 200 rows 50; exec ${line}`, "/dev/null"];
}

/**
 * Answers until the work is done, and then leaves. Any other question, such as a server's form, is an error.
 *
 * @param {import("node:child_process").ChildProcess} agent
 * @param {() => boolean} isDone
 * @returns {Promise<number>} How many questions there were.
 */
export async function attend(agent, isDone) {
  let [written, questions] = ["", 0];
  agent.stdout.on("data", (text) => (written += text));
  /** @type {(keys: string) => Promise<unknown>} Keys that come too soon are lost, or are taken for a paste. */
  const press = async (keys) => agent.stdin.write(await sleep(1000, keys));
  for (const deadline = Date.now() + PATIENCE; !isDone(); await sleep(100)) {
    const screen = stripVTControlCharacters(written);
    if (Date.now() > deadline) throw new Error(`it waits at: ${screen.slice(-3000)}`);
    if (!screen.includes(QUESTION)) continue;
    await press("\r");
    [written, questions] = ["", questions + 1];
  }
  for (const keys of ["/exit", "\r"]) await press(keys);
  return questions;
}
