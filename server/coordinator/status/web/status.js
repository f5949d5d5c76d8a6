// Fetches what the address's fragment asks for, and keeps the page current.
import { note, section } from "./elements.js";
import { jobPage } from "./job.js";
import { overview } from "./overview.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 10_000;
const main = document.querySelector("main");
const alertLine = document.getElementById("alert");
let timer;
let latest = 0;

async function sectionsFor(query) {
  const isJob = query.has("id");
  // fetch() refuses an address with a user and password, and `origin` has none.
  const address = new URL(isJob ? `api/job?${query}` : "api/status", location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (isJob && response.status === 404) {
    return [section("job", "No such job", note("Only the latest jobs since the coordinator started are kept."))];
  }
  if (!response.ok) throw new Error((await response.text()).trim());
  return (isJob ? jobPage : overview)(await response.json());
}

// Leaves alone what has not changed, and what the reader has selected.
function show(sections) {
  const selection = getSelection();
  const shown = [...main.children];
  if (shown.map((each) => each.id).join() !== sections.map((each) => each.id).join()) {
    main.replaceChildren(...sections);
    return;
  }
  shown.forEach((old, i) => {
    const isSelected = !selection.isCollapsed && selection.containsNode(old, true);
    if (!isSelected && !old.isEqualNode(sections[i])) old.replaceWith(sections[i]);
  });
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const outcome = await sectionsFor(new URLSearchParams(location.hash.slice(1))).catch((error) => error);
  if (turn !== latest) return;
  alertLine.hidden = Array.isArray(outcome);
  if (Array.isArray(outcome)) {
    show(outcome);
    document.getElementById("updated").textContent = `Updated ${new Date().toLocaleTimeString()}`;
  } else {
    alertLine.textContent = `This page is out of date: no answer from the coordinator (${outcome.message}).`;
  }
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

addEventListener("hashchange", () => {
  main.replaceChildren();
  refresh();
});
document.addEventListener("visibilitychange", refresh);
refresh();
