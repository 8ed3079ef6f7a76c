// The page's address, which says what is open, and the mark of the section in view.
//
// An address lists ids, joined by "&". Each names a section, a `.state` (one of which shows in each `.states`), a
// `.layer` (which lies over the page) or a panel. It may also hold settings, such as a table's order, as `key=value`.
"use strict";

function button(text, action, label) {
  const made = document.createElement("button");
  made.type = "button";
  made.textContent = text;
  if (label) made.title = made.ariaLabel = label;
  made.addEventListener("click", action);
  return made;
}

const COVERS = "aside, .layer";
const ROWS = "tr, .entries > li";
const address = new URLSearchParams(location.hash.slice(1));
const openers = new Map(); // the link that opened each panel or layer

const named = () => [...address.keys()].map((id) => document.getElementById(id)).filter(Boolean);
const addressed = (selector) => named().filter((element) => element.matches(selector));

// A sandboxed frame may have no history, and then the page does without.
function record(method) {
  const parts = [...address].map(([key, value]) => (value ? `${key}=${encodeURIComponent(value)}` : key));
  try {
    history[method](null, "", `${location.href.split("#")[0]}#${parts.join("&")}`);
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
  }
}

// Keeps a setting in the address, without a step for Back. The event "address" says when to read it again.
function remember(key, value) {
  if (value) address.set(key, value);
  else address.delete(key);
  record("replaceState");
}

const holderOf = (link) => link?.closest(ROWS) ?? link;

// A panel that an address opens, and no click, is taken to come from the first link to it.
function openerOf(cover) {
  if (!openers.has(cover)) {
    const links = [...document.querySelectorAll(`main a[href="#${cover.id}"]`)];
    openers.set(cover, links.find((link) => !link.closest(".state:not(.open)")));
    openers.get(cover)?.dispatchEvent(new Event("sought", { bubbles: true }));
  }
  return openers.get(cover);
}

// A block that many panels have is in the page once.
function fillCopies(panel) {
  for (const link of panel.querySelectorAll("a.copy")) {
    link.replaceWith(...document.querySelector(link.hash).cloneNode(true).childNodes);
  }
}

// The page is laid out anew beside a panel. What opened it stays where it was, or else comes out from under it.
function makeRoom(isNeeded, opener) {
  const before = opener?.getBoundingClientRect().top;
  document.documentElement.classList.toggle("with-panel", isNeeded);
  if (!opener) return;
  scrollBy(0, opener.getBoundingClientRect().top - before);
  if (isNeeded) opener.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// Makes the page agree with the address. What opens is sent the event "shown", and what closes "hidden".
function show() {
  document.dispatchEvent(new Event("address"));
  const wanted = new Set(addressed(`.state, ${COVERS}`));
  for (const states of document.querySelectorAll(".states")) {
    if (![...wanted].some((one) => one.parentElement === states)) wanted.add(states.querySelector(".state"));
  }
  const closed = [...document.querySelectorAll(`:is(.state, ${COVERS}).open`)].filter((one) => !wanted.has(one));
  const opened = [...wanted].filter((one) => one && !one.matches(".open"));
  opened.forEach(fillCopies);
  for (const one of [...closed, ...opened]) one.classList.toggle("open");
  for (const one of closed) one.dispatchEvent(new Event("hidden", { bubbles: true }));
  for (const one of opened) one.dispatchEvent(new Event("shown", { bubbles: true }));

  const [panel] = addressed("aside");
  const left = closed.findLast((one) => one.matches(COVERS));
  const opener = panel ? openerOf(panel) : openers.get(left);
  for (const one of document.querySelectorAll(".chosen")) one.classList.remove("chosen");
  if (panel) holderOf(opener)?.classList.add("chosen");
  makeRoom(Boolean(panel), opener);
  const cover = opened.findLast((one) => one.matches(COVERS));
  (cover ?? openers.get(left))?.focus({ preventScroll: true });
}

function go(ids, link) {
  const before = `${address}`;
  const targets = ids.map((id) => document.getElementById(id)).filter(Boolean);
  for (const target of targets) {
    const isReplaced = (one) =>
      one.matches("aside") ||
      (target.matches(".state") ? one.parentElement === target.parentElement : !target.matches(COVERS) && !one.matches(".state"));
    for (const one of named().filter(isReplaced)) address.delete(one.id);
    address.delete(target.id);
    address.append(target.id, "");
    const from = link?.closest("aside"); // a member's panel takes the place of its group's
    if (link && target.matches(COVERS)) openers.set(target, from ? openers.get(from) : link);
  }
  if (`${address}` !== before) record("pushState");
  show();
  for (const target of targets.filter((one) => !one.matches(COVERS))) reveal(target);
}

function reveal(target) {
  const { top } = target.getBoundingClientRect();
  if (!target.matches(".state") || top < 0 || top > innerHeight * 0.8) target.scrollIntoView();
  if (!target.hasAttribute("tabindex")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

function shut(cover) {
  address.delete(cover.id);
  record("pushState");
  show();
}

// Closes the panel, or else the layer, or else goes up from the state that was opened last.
function stepOut() {
  const cover = addressed("aside")[0] ?? addressed(".layer").at(-1);
  const up = addressed(".state[data-up]").at(-1)?.dataset.up;
  if (cover) shut(cover);
  else if (up) go([up]);
}

function linkOf(clicked) {
  if (clicked.closest("button, summary, input")) return null;
  const isSelectingText = !getSelection().isCollapsed;
  return clicked.closest("a") ?? (isSelectingText ? null : clicked.closest(ROWS)?.querySelector("a"));
}

function setUpAddress() {
  document.addEventListener("click", (event) => {
    const link = linkOf(event.target);
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault(); // in a notebook's frame, the link would lead to the notebook's own address
    if (link.matches(".close")) shut(link.closest(COVERS));
    else go(link.getAttribute("href").slice(1).split("&"), link);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !event.target.value) stepOut(); // in a filter, it clears the text
  });
  addEventListener("popstate", () => {
    for (const key of [...address.keys()]) address.delete(key);
    for (const [key, value] of new URLSearchParams(location.hash.slice(1))) address.set(key, value);
    show();
  });
  show();
  const opener = openers.get(addressed("aside")[0]);
  if (opener) opener.scrollIntoView({ block: "center" });
  else named().findLast((one) => !one.matches("aside"))?.scrollIntoView();
}

function setUpNavigation() {
  const links = [...document.querySelectorAll("body > nav a")];
  const hasBegun = (link) => document.querySelector(link.hash).getBoundingClientRect().top < innerHeight / 4;
  addEventListener("scroll", () => {
    const current = links.findLast(hasBegun);
    if (current && !current.matches(".current")) current.parentElement.scrollLeft = current.offsetLeft - innerWidth / 3;
    for (const link of links) link.classList.toggle("current", link === current);
  });
}

document.documentElement.classList.add("scripted");
setUpNavigation();
addEventListener("DOMContentLoaded", setUpAddress); // once the other scripts are listening
