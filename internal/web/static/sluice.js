// Keeps a page up to date, and adds its keys. Every page works without this.
"use strict";

const main = document.getElementById("main");
const live = document.getElementById("live");
const interval = 2000;
let paused = false;
let tag = "";

// patch makes old like next, and leaves alone what is alike, so that focus, a
// selection and what was unfolded all stay.
function patch(old, next) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const alike = (a, b) => a.nodeName === b.nodeName && a.id === b.id;
  let at = old.firstChild;
  for (const child of [...next.childNodes]) {
    let match = at;
    while (child.id && match && !alike(match, child)) match = match.nextSibling;
    if (!match || !alike(match, child)) {
      old.insertBefore(child, at);
      continue;
    }
    at = removeUntil(at, match).nextSibling;
    patch(match, child);
  }
  removeUntil(at, null);
}

function removeUntil(node, end) {
  while (node !== end) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
  return end;
}

function show(page) {
  const root = document.documentElement;
  const following = scrollY > 0 && scrollY + innerHeight >= root.scrollHeight - 4;
  patch(main, page.getElementById("main"));
  if (following) scrollTo(0, root.scrollHeight);
  if (document.title !== page.title) document.getElementById("said").textContent = document.title = page.title;
}

function setState(state) {
  live.textContent = state;
  live.className = state.toLowerCase();
  live.hidden = !main.hasAttribute("data-live");
}

// Unlike fetch, XMLHttpRequest gives a document with no text being made markup here,
// which the content policy forbids.
function refresh() {
  if (!main.hasAttribute("data-live")) return;
  if (paused || document.hidden) {
    setTimeout(refresh, interval / 4);
    return;
  }
  const request = new XMLHttpRequest();
  request.open("GET", location.pathname + location.search);
  request.responseType = "document";
  request.timeout = 30000;
  if (tag) request.setRequestHeader("If-None-Match", tag);
  request.onloadend = () => {
    // A proxy answers with its own page once a session has run out.
    const fresh = request.status === 200 && request.response?.querySelector("main#main ~ #keys");
    const reached = fresh || request.status === 304;
    if (fresh && !paused) {
      tag = request.getResponseHeader("ETag");
      show(request.response);
    }
    setState(paused ? "Paused" : reached ? "Live" : "Offline");
    setTimeout(refresh, reached ? interval : 3 * interval);
  };
  request.send();
}

live.addEventListener("click", () => {
  paused = !paused;
  setState(paused ? "Paused" : "Live");
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") main.focus();
    return;
  }
  const step = { j: 1, k: -1 }[event.key];
  if (step) {
    const rows = [...main.querySelectorAll("[data-row]")];
    rows[rows.indexOf(document.activeElement) + step]?.focus();
    return;
  }
  const target = [...document.querySelectorAll("[data-key]")].find((e) => e.dataset.key === event.key);
  if (!target) return;
  event.preventDefault();
  if (target.matches("input")) target.focus();
  else target.click();
});

document.getElementById("help").hidden = false;
setState("Live");
setTimeout(refresh, interval);
