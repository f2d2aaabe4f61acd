// Keeps the parts of the page that have `data-live` up to date. No form is inside them, so what
// the person is typing stays as it is.

const EVERY_MS = 2000;
/** A tab in the background only has to keep the count in its title. */
const HIDDEN_EVERY_MS = 20_000;
/** One lost request is not worth a warning. */
const FAILURES_TO_WARN = 2;

const TITLE = document.title;

function showCount() {
  const count = document.getElementById("count")?.textContent;
  document.title = count ? `(${count}) ${TITLE}` : TITLE;
}

/** @type {(text: string) => void} An empty text hides the warning. */
function warn(text) {
  const warning = /** @type {HTMLElement} */ (document.getElementById("offline"));
  if (warning.textContent !== text) warning.textContent = text;
  warning.hidden = !text;
}

/** @type {(within: ParentNode) => string | null | undefined} */
const stateIn = (within) => within.querySelector("[data-state]")?.getAttribute("data-state");

/** @type {(live: HTMLElement, markup: string) => void} The server has escaped all recorded text in `markup`. */
function replace(live, markup) {
  const fresh = new DOMParser().parseFromString(markup, "text/html").body;
  const same = (/** @type {Node} */ node, /** @type {number} */ at) => node.isEqualNode(live.childNodes[at]);
  if (fresh.childNodes.length === live.childNodes.length && [...fresh.childNodes].every(same)) return;

  // The person may be far down the page, so this pins the news to the top of the screen.
  if (stateIn(fresh) !== stateIn(live)) live.classList.add("changed");
  const focused = live.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  live.replaceChildren(...fresh.childNodes);
  [...live.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  showCount();
}

/** @type {() => Promise<void>} Ends early when the person comes back to the tab. */
const pause = () => new Promise((resolve) => {
  const over = new AbortController();
  const end = () => resolve(over.abort());
  setTimeout(end, document.hidden ? HIDDEN_EVERY_MS : EVERY_MS);
  document.addEventListener("visibilitychange", end, { signal: over.signal });
});

/** @type {(live: HTMLElement) => Promise<void>} */
async function follow(live) {
  for (let failures = 0; ;) {
    await pause();
    try {
      const response = await fetch(live.dataset.live ?? "", { cache: "no-store", signal: AbortSignal.timeout(15_000) });
      if (response.status === 401) {
        warn("You have been logged out, so this page is out of date. Reload it to log in.");
        continue;
      }
      if (response.status === 204) return;
      if (!response.ok) throw new Error(response.statusText);
      replace(live, await response.text());
      failures = 0;
      warn("");
    } catch {
      if (++failures >= FAILURES_TO_WARN) warn("The server does not answer, so this page may be out of date. It keeps trying.");
    }
  }
}

showCount();
for (const live of document.querySelectorAll("[data-live]")) follow(/** @type {HTMLElement} */ (live));
