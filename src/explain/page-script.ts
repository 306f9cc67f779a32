import { GRAPH_SCRIPT } from "./page-graph.js";

/**
 * The page's behaviour. It only shows and hides what the page already holds, and builds no markup from text.
 * It is a string so that it survives bundlers. The address's fragment names the selection, so it can be linked.
 */
export const SCRIPT = String.raw`
"use strict";
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const rows = all(".row");
const previews = rows.map((row) => row.lastChild.textContent);
const toggles = all("#agents button");
const [main, detail, search] = [document.querySelector("main"), byId("detail"), byId("search")];
let searchTexts;
let paths = [];
let refusedValue = "";

function mark(name, elements) {
  for (const element of all("." + name)) element.classList.remove(name);
  for (const element of elements) element.classList.add(name);
}
${GRAPH_SCRIPT}
const patternOf = (words) =>
  words.trim() ? new RegExp("(" + words.trim().replace(/[^\w\s]/g, (sign) => (sign < "\x7f" ? "\\" + sign : sign)).replace(/\s+/g, "\\s+") + ")", "i") : undefined;

function highlight(element, text, pattern) {
  const parts = pattern ? text.split(pattern, 2000) : [];
  const rest = text.slice(parts.join("").length);
  const marked = (textContent) => Object.assign(document.createElement("mark"), { textContent });
  element.replaceChildren(...parts.map((part, at) => (at % 2 ? marked(part) : part)), rest);
}

function highlightDetail() {
  if (byId("back").hidden) return;
  for (const block of all("pre", detail)) highlight(block, block.textContent, patternOf(search.value || refusedValue));
}

/** The list is one stop for the Tab key, and the arrows move within it. */
function makeTabStop(row) {
  for (const other of all('.row[tabindex="0"]')) other.tabIndex = -1;
  if (row) row.tabIndex = 0;
}
const tabStop = () => document.querySelector('.row[tabindex="0"]');

function filter() {
  const agents = toggles.filter((toggle) => toggle.ariaPressed === "true").map(({ value }) => value);
  const pattern = patternOf(search.value);
  if (pattern) {
    searchTexts ??= rows.map((row, at) =>
      [...all("pre, h3 code", byId("detail-message-" + (at + 1)).content), row.firstChild].map((part) => part.textContent.replace(/\s+/g, " ")));
  }
  const listed = rows.map((row) => byId("bookkeeping").checked || !row.classList.contains("bookkeeping"));
  rows.forEach((row, at) => {
    const text = pattern && searchTexts[at].find((part) => pattern.test(part));
    const found = pattern ? (text?.search(pattern) ?? -1) : 0;
    row.hidden = !listed[at] || found < 0 || (agents.length > 0 && !agents.includes(row.dataset.agent));
    if (row.hidden || (!pattern && !row.lastChild.firstElementChild)) return;
    // The row shows the match, however deep in the message it is.
    const start = found > 24 ? found - 16 : 0;
    highlight(row.lastChild, pattern ? (start ? "…" : "") + text.slice(start, found + 200) : previews[at], pattern);
  });
  const shown = rows.filter((row) => !row.hidden);
  byId("matches").textContent = pattern || agents.length > 0 ? shown.length + " of " + listed.filter(Boolean).length : "";
  if (tabStop()?.hidden ?? true) makeTabStop(shown[0]);
  drawGraph(paths);
  highlightDetail();
}

function reveal(numbers) {
  const targets = numbers.map((number) => rows[number - 1]);
  if (targets.some((row) => row.hidden)) {
    for (const toggle of toggles) toggle.ariaPressed = "false";
    search.value = "";
    byId("bookkeeping").checked ||= targets.some((row) => row.classList.contains("bookkeeping"));
    filter();
  }
  // The last one wins if they do not all fit. scrollIntoView would also scroll a narrow page away from the details.
  const scroller = byId("scroller");
  for (const { offsetTop: top, offsetHeight: height } of targets) {
    scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, top - height), top + 2 * height - scroller.clientHeight);
  }
  makeTabStop(targets.at(-1) ?? tabStop());
}

function tracePaths() {
  const open = all(".path", detail).filter((path) => path.closest("details")?.open ?? true);
  paths = open.map((path) => all("[data-number]", path).map((link) => +link.dataset.number));
  drawGraph(paths);
}

function select(name) {
  const template = byId("detail-" + name);
  if (!template) return;
  const isMessage = name.startsWith("message-");
  detail.replaceChildren(template.content.cloneNode(true));
  main.scrollTop = 0;
  byId("back").hidden = !isMessage;
  if (isMessage) {
    const number = +name.slice("message-".length);
    mark("selected", [rows[number - 1]]);
    reveal([number]);
    return highlightDetail();
  }
  byId("back").firstChild.hash = name;
  for (const link of all("nav a")) link.ariaCurrent = link.hash === "#" + name ? "true" : null;
  const current = document.querySelector("nav [aria-current]");
  byId("findings").scrollTo(current.offsetLeft - 16, current.offsetTop - byId("findings").clientHeight / 2);
  mark("selected", []);
  refusedValue = detail.querySelector("blockquote mark")?.textContent ?? "";
  tracePaths();
  reveal(paths[0]?.toReversed() ?? []);
}

/** On a narrow screen this also brings the details into view. */
function focusDetail() {
  detail.querySelector("h2").focus({ preventScroll: true });
  if (main.getBoundingClientRect().top < 0) main.scrollIntoView();
  detail.querySelector("pre mark")?.scrollIntoView({ block: "nearest" });
}

const focusMessages = () => (tabStop() ?? search).focus();

byId("rows").addEventListener("keydown", (event) => {
  const shown = rows.filter((row) => !row.hidden);
  const move = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity }[event.key];
  if (move === undefined) return;
  event.preventDefault();
  makeTabStop(shown[Math.max(0, Math.min(shown.length - 1, shown.indexOf(event.target) + move))]);
  focusMessages();
});
addEventListener("keydown", (event) => {
  const isTyping = event.target === search;
  if (event.key === "/" && !isTyping) search.focus();
  else if (isTyping ? event.key === "Enter" || event.key === "ArrowDown" : event.key === "Escape") focusMessages();
  else return;
  event.preventDefault();
});
addEventListener("click", ({ target }) => {
  // No event tells of a link to the address that is open already.
  if (location.hash && target.closest("a")?.hash === location.hash) focusDetail();
});
addEventListener("hashchange", () => {
  select(location.hash.slice(1) || main.dataset.first);
  focusDetail();
});
for (const toggle of toggles) {
  toggle.addEventListener("click", () => {
    toggle.ariaPressed = String(toggle.ariaPressed !== "true");
    filter();
  });
}
for (const button of all("#skip, #back button")) button.addEventListener("click", focusMessages);
detail.addEventListener("toggle", tracePaths, true);
byId("filters").addEventListener("input", () => {
  filter();
  // On a phone the matches would be below the screen.
  byId("filters").scrollIntoView();
});
byId("back").firstChild.hidden = !main.dataset.first;
filter();
select(main.dataset.first);
select(location.hash.slice(1));
`;
