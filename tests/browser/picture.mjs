// @ts-check
// Draws docs/report.png from the sample calls: `node picture.mjs ../../docs/report.png`, with
// CHROMIUM and TOWER_TOOL set as in ./run.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SAMPLE, launch, writePage } from "./rig.mjs";

const folder = mkdtempSync(join(tmpdir(), "picture-"));
const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1120, height: 600 } });
await page.goto(writePage(folder, SAMPLE));
await page.screenshot({ path: process.argv[2], fullPage: true });
await browser.close();
rmSync(folder, { recursive: true });
