// Draws docs/report.png from made-up calls: `TOWER_TOOL=… node picture.mjs ../../docs/report.png`.

import { journalOf, pageOf, teamWeek } from "./journals.mjs";
import { launch } from "./rig.mjs";

const browser = await launch("chromium");
const page = await browser.newPage();
await page.setViewport({ width: 1320, height: 820 });
await page.goto(pageOf("team", journalOf(teamWeek(10_000))));
await page.screenshot({ path: process.argv[2] });
await browser.close();
