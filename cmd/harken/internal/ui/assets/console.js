// Keeps a page up to date by fetching it again and changing only what differs, so that the
// focus and the scroll position stay. Every page also works without this script.
"use strict";

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const boxes = () => all("input[name=letter]:enabled");
const ticked = () => boxes().filter((box) => box.checked);

let paused = false;
let offline = false;

// An update would move rows from under somebody who is choosing them, or copying text.
const held = () => paused || ticked().length > 0 || (!getSelection().isCollapsed && byId("page").contains(getSelection().anchorNode));

function showLiveness() {
  const button = byId("live");
  const state = offline ? "Offline" : held() ? "On hold" : "Live";
  button.hidden = byId("page").dataset.refresh === "0";
  button.textContent = button.dataset.state = state;
  button.setAttribute("aria-pressed", paused);
  byId("offline").hidden = !offline;
}

function showSelection() {
  const count = ticked().length;
  for (const button of all("#replay-selected")) {
    button.disabled = count === 0;
    button.textContent = count === 0 ? "Replay selected…" : `Replay ${count} selected…`;
  }
  for (const box of all("#select-all")) {
    box.hidden = false;
    box.checked = count > 0 && count === boxes().length;
    box.indeterminate = count > 0 && !box.checked;
  }
  showLiveness();
}

async function fetchPage() {
  // A URL that was opened with a login in it cannot be fetched as it is.
  const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(30_000) });
  const fetched = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fetched.getElementById("page")) throw new Error(`status ${response.status}`);
  return fetched;
}

async function update() {
  if (!document.hidden && !held()) {
    const fetched = await fetchPage().catch(() => null);
    offline = fetched === null;
    if (fetched && !held()) {
      document.title = fetched.title;
      Idiomorph.morph(byId("page"), fetched.getElementById("page"), {
        callbacks: { beforeNodeMorphed: (old, next) => !(old.dataset && "keep" in old.dataset && old.id === next.id) },
      });
    }
  }
  schedule();
}

function schedule() {
  showSelection();
  const wait = Number(byId("page").dataset.refresh);
  if (wait > 0) setTimeout(update, wait);
}

byId("live").addEventListener("click", () => {
  paused = !paused;
  showLiveness();
});

document.addEventListener("change", ({ target }) => {
  if (target.id === "select-all") boxes().forEach((box) => (box.checked = target.checked));
  showSelection();
});

document.addEventListener("keydown", (event) => {
  const field = document.querySelector("[aria-keyshortcuts='/']");
  if (event.key === "/" && field && !event.ctrlKey && !event.metaKey && !event.target.matches("input:not([type=checkbox])")) {
    event.preventDefault();
    field.focus();
  }
});

addEventListener("pageshow", showSelection); // going back brings the ticks back
schedule();
