// Draws the view that the address names, from the calls in the page.

import { hashOf, viewOf } from "./address.js";
import { listenToControls, showControls } from "./controls.js";
import { byId, byKey } from "./dom.js";
import { showRows } from "./rows.js";
import { save } from "./save.js";
import { embeddedSource } from "./source.js";
import { showOrigin, showTables, showTotals, showWholeRun } from "./summary.js";

/** @import { About, Call, Navigate } from "./types.js" */

/** @type {About & {calls: Call[]}} */
const embedded = JSON.parse(byId("data").textContent ?? "");
const source = embeddedSource(embedded.calls);
let current = viewOf(location.hash);

/** @type {() => Promise<void>} */
async function draw() {
  const view = current;
  const answer = await source.query(view);
  if (view !== current) return;
  view.page = answer.page;
  const focused = /** @type {HTMLElement | null} */ (document.activeElement)?.dataset.key;
  showOrigin(embedded, source.period, view.zone);
  showTotals(answer, view, navigate);
  showTables(answer, view, navigate);
  showControls(answer, view, navigate);
  showRows(answer.rows, view, source.longest, navigate, noteOpenCall);
  if (focused === "next" || focused === "previous") byId("rows").querySelector("summary")?.focus();
  else if (focused) (byKey(focused) ?? byId("count")).focus({ preventScroll: true });
}

/** @type {Navigate} */
function navigate(change, how) {
  current = { ...current, page: 1, call: "", ...change };
  history[how?.replace ? "replaceState" : "pushState"](null, "", hashOf(current));
  draw();
}

/** @type {(key: string, isOpen: boolean) => void} The row opens by itself, so nothing is redrawn. */
function noteOpenCall(key, isOpen) {
  if (!isOpen && key !== current.call) return;
  current.call = isOpen ? key : "";
  history.pushState(null, "", hashOf(current));
}

/** @type {() => Promise<void>} */
async function followAddress() {
  current = viewOf(location.hash);
  await draw();
  const row = current.call ? byKey(current.call) : undefined;
  row?.focus({ preventScroll: true });
  row?.parentElement?.scrollIntoView({ block: "nearest" });
}

for (const format of /** @type {const} */ (["csv", "json"])) {
  byId(format).addEventListener("click", async () => save(await source.matching(current), format));
}
addEventListener("popstate", followAddress);
byId("summary").toggleAttribute("open", matchMedia("(min-width: 75rem)").matches);
listenToControls(navigate);
showWholeRun(embedded.report);
followAddress();
