// Keeps the page current. The server renders every page, and this only swaps in the parts that changed.
"use strict";

const POLL_MS = 300;
const TYPING_MS = 150;
const PATIENCE_MS = 20000;
const LOST = "kube-extender ui is not answering, so this is out of date. Is the command still running?";

const root = document.documentElement;
const link = document.getElementById("link");
const usualLink = link.textContent;
let latestRequest = 0;

function showTrouble(text) {
  const banner = document.getElementById("trouble");
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !text;
  link.textContent = text ? "Out of date" : usualLink;
  link.classList.toggle("bad", Boolean(text));
}

function get(url) {
  return fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
}

// Someone at the keyboard keeps their place, and a wide table its scrolling.
function replace(old, fresh) {
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const alike = (element) => element.tagName === focused.tagName && element.getAttribute("href") === focused.getAttribute("href");
  const among = (part) => [...part.querySelectorAll("a, [tabindex]")].filter(alike);
  const position = focused && among(old).indexOf(focused);
  const scrolled = [...old.querySelectorAll(".scrolls")].map((table) => [table.id, table.scrollLeft]);
  old.replaceChildren(...fresh.childNodes);
  for (const [id, left] of scrolled) document.getElementById(id)?.scrollTo(left, 0);
  if (focused) (document.getElementById(focused.id) ?? among(old)[position] ?? among(old)[0])?.focus({ preventScroll: true });
}

async function refresh() {
  const request = ++latestRequest;
  const page = new DOMParser().parseFromString(await (await get(location.href)).text(), "text/html");
  if (request !== latestRequest) return;
  const [main, freshMain] = [document, page].map((each) => each.getElementById("main"));
  if (main.dataset.page !== freshMain.dataset.page) {
    // As when the cluster has been read, or the pod has gone.
    location.reload();
    return;
  }
  for (const old of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(old.id);
    // Replacing the options of a list that is open would close it.
    if (fresh && old !== document.activeElement && old.innerHTML !== fresh.innerHTML) replace(old, fresh);
  }
  root.dataset.version = page.documentElement.dataset.version;
}

async function follow() {
  const began = performance.now();
  try {
    if (!document.hidden) {
      const state = await (await get("/state")).json();
      showTrouble(state.trouble);
      const mayChange = document.querySelector("[data-live]") && getSelection().type !== "Range";
      if (mayChange && state.version !== root.dataset.version) await refresh();
    }
  } catch {
    showTrouble(LOST);
  }
  // A page that is slow to make gets at most half of the server's time.
  setTimeout(follow, Math.max(POLL_MS, Math.min(performance.now() - began, 5000)));
}

function filterAsTyped(form) {
  let timer;
  const apply = () => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
    refresh().catch(() => showTrouble(LOST));
  };
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(apply, TYPING_MS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    apply();
  });
}

document.querySelectorAll("[data-filters]").forEach(filterAsTyped);
document.addEventListener("keydown", (event) => {
  const search = document.getElementById("q");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});
follow();
