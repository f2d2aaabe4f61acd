// A scratch project in which a real agent runs, cut off from the network and from the user's files.

import { execFile } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const INTEROP = fileURLToPath(new URL("..", import.meta.url));
// Copilot CLI does not start without the root certificates.
const SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/passwd", "/etc/ssl/certs"];

/** Where the project and the tests are, as the agent sees them. */
export const [PROJECT, TESTS] = ["/scratch/project", "/opt/interop"];

export class Sandbox {
  #folder = fs.mkdtempSync(path.join(os.tmpdir(), "tower-tool-"));
  #user;

  /** @param {{ asRoot?: boolean }} options Some agents take an administrator's settings only if they seem to be root's. */
  constructor({ asRoot = false } = {}) {
    // Claude Code does not turn its prompts off for root.
    this.#user = asRoot ? "0" : "1000";
    for (const name of ["etc", "home", "project"]) fs.mkdirSync(path.join(this.#folder, name));
  }

  /** @type {(name: string) => string} A file of the project, as the test sees it. */
  file = (name) => path.join(this.#folder, "project", name);

  remove() {
    fs.rmSync(this.#folder, { recursive: true });
  }

  /**
   * Runs a command in the project and gives its output.
   *
   * @param {...string} command
   * @returns {Promise<string>}
   */
  async run(...command) {
    const env = { HOME: "/scratch/home", USER: "tester", SHELL: "/bin/bash", PATH: "/opt/bin:/usr/bin:/bin" };
    const options = [
      ["--unshare-net", "--clearenv", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--new-session"],
      ["--unshare-user", "--uid", this.#user, "--gid", this.#user],
      ["--bind", path.join(this.#folder, "etc"), "/etc"],
      SYSTEM.map((folder) => ["--ro-bind-try", folder, folder]),
      ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"],
      ["--ro-bind", process.execPath, "/opt/bin/node"],
      ["--ro-bind", process.env.TOWER_TOOL, "/opt/bin/tower-tool"],
      ["--ro-bind", INTEROP, TESTS],
      ["--bind", this.#folder, "/scratch", "--chdir", PROJECT],
      Object.entries(env).map((pair) => ["--setenv", ...pair]),
    ];
    const limits = { timeout: 150_000, killSignal: "SIGKILL", maxBuffer: 64 << 20 };
    return (await promisify(execFile)("bwrap", [...options.flat(2), ...command], limits)).stdout;
  }

  /**
   * Has the scripted model make `calls` through the agent.
   *
   * @param {string} agent
   * @param {import("./model.mjs").Call[]} calls
   * @param {{ permissive?: boolean, variables?: string[], prompt?: string, flags?: string[], folder?: string, asSetUp?: boolean, attended?: boolean }} options
   *   The variables are the agent's, as `NAME=VALUE`. With `asSetUp` the agent has only the settings and the trust that the test gave it.
   *   With `attended`, Copilot CLI has a terminal, and a person who approves.
   * @returns {Promise<{ results: string[], request: string, visits: string[], questions: number }>}
   *   Each call's result, the model's last request, what `SITE` got, and how often the person was asked.
   */
  async converse(agent, calls, { permissive = true, variables = [], prompt = "Do as the script says.", flags = [], folder = PROJECT, asSetUp = false, attended = false } = {}) {
    const script = JSON.stringify({ agent, calls, permissive, prompt, flags, asSetUp, attended });
    return JSON.parse(await this.run("env", "-C", folder, ...variables, "/opt/bin/node", `${TESTS}/agents/inside.mjs`, script));
  }
}
