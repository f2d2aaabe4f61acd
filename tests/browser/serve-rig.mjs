// A real `tower-tool serve`, and npm's `oidc-provider` as its login.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";
import { FOLDER } from "./journals.mjs";

/** @import { AddressInfo } from "node:net" */
/** @import { TestContext } from "node:test" */
/** @import { Browser, Page } from "puppeteer-core" */
/** @typedef {{url: string, folder: string, nextLine: () => Promise<string>}} Server */
/** @typedef {{viewport?: {width: number, height: number}, path?: string}} Visit */

export const PHONE = { width: 360, height: 740 };

const SECRET = "only for+these/tests";

/** @type {Record<string, string[]>} Anybody else has no group. */
const GROUPS = { maria: ["managers", "auditors"], max: ["managers", "auditors"], audrey: ["auditors"], adam: ["admins"] };

/** @type {(t: TestContext, options?: {toml?: string, env?: Record<string, string>}) => Promise<Server>} Its folder is its home. */
export async function startServer(t, { toml, env } = {}) {
  const folder = mkdtempSync(join(FOLDER, "serve-"));
  if (toml) writeFileSync(join(folder, "serve.toml"), toml);
  const words = ["serve", "--listen", "127.0.0.1:0", ...(toml ? ["--config", "serve.toml"] : [])];
  const variables = { PATH: process.env.PATH, HOME: folder, USER: "olga", ...env };
  const child = spawn(process.env.TOWER_TOOL ?? "tower-tool", words, { cwd: folder, env: variables, stdio: ["ignore", "pipe", "inherit"] });
  const ended = once(child, "exit");
  t.after(() => (child.kill("SIGKILL"), ended));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const nextLine = async () => (await lines.next()).value ?? assert.fail("the server has ended");
  return { url: (await nextLine()).replace("Listening on ", ""), folder, nextLine };
}

/** @type {(t: TestContext, server: import("node:http").Server) => Promise<number>} Gives its port on 127.0.0.1. */
export async function listen(t, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return /** @type {AddressInfo} */ (server.address()).port;
}

/** @type {(t: TestContext, action: string) => Promise<{url: string, heard: string[]}>} A form on another port, and the requests that it gets. */
export async function startNeighbour(t, action) {
  /** @type {string[]} */
  const heard = [];
  const server = createServer((request, response) => {
    heard.push(JSON.stringify([request.url, request.headers]));
    response.setHeader("content-type", "text/html").end(`<form method="post" action="${action}"><button>Go</button></form>`);
  });
  return { url: `http://127.0.0.1:${await listen(t, server)}`, heard };
}

/** @type {(issuer: string, server: string) => Provider} Each has a new key. */
function newProvider(issuer, server) {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  return new Provider(issuer, {
    clients: [{ client_id: "tower-tool", client_secret: SECRET, redirect_uris: [`${server}/login/callback`] }],
    jwks: { keys: [{ ...key, kid: randomUUID() }] },
    cookies: { keys: [SECRET] },
    pkce: { required: () => true },
    features: { devInteractions: { enabled: false } },
    claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    findAccount: (_, name) => ({
      accountId: name,
      claims: () => ({ sub: name, email: `${name}@example.org`, email_verified: name !== "unverified", groups: GROUPS[name] ?? [] }),
    }),
  });
}

/**
 * `keys` holds more keys and `toml` more tables for the server's file, and `url` is that of a proxy.
 * A user's id is `NAME@example.org`.
 * @param {TestContext} t
 * @param {{url?: string, keys?: string, toml?: string, env?: Record<string, string>}} [options]
 */
export async function startTeam(t, { url: proxy, keys = "", toml = "", env } = {}) {
  /** @type {Provider} */
  let provider;
  const { promise: ready, resolve: setReady } = withResolvers();
  // The provider's own login pages load a font from the internet, so this one takes their place.
  const listener = createServer(async (request, response) => {
    await ready;
    if (!request.url?.startsWith("/interaction/")) return provider.callback()(request, response);
    if (request.method === "GET") return response.setHeader("content-type", "text/html").end('<link rel="icon" href="data:,"><form method="post"><input name="login"><button>Go on</button></form>');
    const accountId = new URLSearchParams(await text(request)).get("login") ?? "";
    const grant = new provider.Grant({ accountId, clientId: "tower-tool" });
    grant.addOIDCScope("openid email profile groups");
    await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  });
  // Another name than the server's makes it another site, as a real provider is.
  const issuer = `http://localhost:${await listen(t, listener)}`;

  const file = `
    ${keys}
    ${proxy ? `url = "${proxy}"` : ""}
    database.url = "sqlite:team.db"
    members.users = "*@example.org"
    answer.groups = "managers"
    read.groups = "auditors"
    admin.groups = "admins"
    [oidc]
    issuer = "${issuer}"
    client_id = "tower-tool"
    client_secret_env = "OIDC_SECRET"
    scopes = ["email", "groups"]
    ${toml}`;
  const { url: listensOn, folder } = await startServer(t, { toml: file, env: { OIDC_SECRET: SECRET, ...env } });
  const url = proxy ?? listensOn;
  const rotateKey = () => void (provider = newProvider(issuer, url));
  rotateKey();
  setReady();

  /** @type {(browser: Browser, name: string, visit?: Visit) => Promise<Page>} Opens `path` with no cookies, and logs in. */
  async function logIn(browser, name, { viewport = { width: 1400, height: 900 }, path = "/" } = {}) {
    const page = await newPage(t, browser, viewport);
    await page.goto(url + path);
    await page.type("[name=login]", name);
    await press(page, "button");
    return page;
  }
  return { url, listensOn, folder, database: join(folder, "team.db"), logIn, rotateKey };
}

/** @type {(t: TestContext, browser: Browser, viewport: {width: number, height: number}) => Promise<Page>} It shares no cookies. */
export async function newPage(t, browser, viewport) {
  const context = await browser.createBrowserContext();
  t.after(() => (browser.connected ? context.close() : undefined));
  const page = await context.newPage();
  page.setDefaultTimeout(120_000);
  await page.setViewport(viewport);
  return page;
}

/** @type {(page: Page, selector: string) => Promise<number | undefined>} Clicks, and gives the status of the next page. */
export async function press(page, selector) {
  const [response] = await Promise.all([page.waitForNavigation(), page.click(selector)]);
  return response?.status();
}

/** @type {() => {promise: Promise<void>, resolve: () => void}} */
function withResolvers() {
  let resolve = () => {};
  return { promise: new Promise((done) => (resolve = done)), resolve };
}
