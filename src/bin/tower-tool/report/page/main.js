// The page of `report --html`, which holds all its calls.

import { byId } from "./dom.js";
import { start } from "./draw.js";
import { embeddedSource } from "./source.js";
import { showOrigin, showWholeRun } from "./summary.js";

/** @import { About, Call } from "./types.js" */

/** @type {About & {calls: Call[]}} */
const embedded = JSON.parse(byId("data").textContent ?? "");
const times = embedded.calls.map((call) => call.start).sort((a, b) => a - b);
const period = times.length > 0 ? { first: times[0], last: times[times.length - 1] } : null;

showWholeRun(embedded.report);
start(embeddedSource(embedded.calls), (view) => showOrigin(embedded, period, view.zone));
