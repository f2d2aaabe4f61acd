// Draws the view that the address names, from the calls of a source.

import { hashOf, viewOf } from "./address.js";
import { listenToControls, showControls } from "./controls.js";
import { byId, byKey, fill } from "./dom.js";
import { showRows } from "./rows.js";
import { save } from "./save.js";
import { showTables, showTotals } from "./summary.js";

/** @import { Answer, Navigate, Source, View } from "./types.js" */

/** A change of one of these makes other calls match, so the source begins with its latest again. */
const CHOOSING = ["search", "scope", "inside", "filters", "from", "to"];

/** @type {(error: unknown) => void} */
const showFailure = (error) => void fill(byId("nothing"), error instanceof Error ? error.message : String(error));

/** @type {(source: Source, showAbout: (view: View) => void) => void} */
export function start(source, showAbout) {
  let current = viewOf(location.hash);

  /** @type {() => Promise<void>} */
  async function draw() {
    const view = current;
    document.body.ariaBusy = "true";
    const answer = await source.query(view, (first) => view === current && show(first, view)).catch((error) => void (view === current && showFailure(error)));
    if (view !== current) return;
    document.body.ariaBusy = "false";
    if (answer) show(answer, view);
    // What is on the page belongs to another view.
    else document.body.classList.add("failed");
  }

  /** @type {(answer: Answer, view: View) => void} */
  function show(answer, view) {
    document.body.classList.remove("failed");
    [view.page, view.before] = [answer.page, answer.reach?.before ?? ""];
    const focused = /** @type {HTMLElement | null} */ (document.activeElement)?.dataset.key;
    showAbout(view);
    showTotals(answer, view, navigate);
    showTables(answer, view, navigate);
    showControls(answer, view, navigate);
    showRows(answer.rows, view, answer.longest, navigate, noteOpenCall);
    if (focused === "next" || focused === "previous") byId("rows").querySelector("summary")?.focus();
    else if (focused) (byKey(focused) ?? byId("count")).focus({ preventScroll: true });
  }

  /** @type {Navigate} */
  function navigate(change, how) {
    const before = CHOOSING.some((name) => name in change) ? "" : current.before;
    current = { ...current, page: 1, call: "", before, ...change };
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
    byId(format).addEventListener("click", () => source.matching(current).then((calls) => save(calls, format), showFailure));
  }
  addEventListener("popstate", followAddress);
  byId("summary").toggleAttribute("open", matchMedia("(min-width: 75rem)").matches);
  listenToControls(navigate);
  followAddress();
}
