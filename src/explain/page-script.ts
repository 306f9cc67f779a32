/**
 * The page's behaviour. It only shows and hides what the page already holds, and builds no markup from text.
 * It is a string so that it survives bundlers. The address's fragment names the selection, so it can be linked.
 */
export const SCRIPT = `
"use strict";
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const rows = all(".row");
const buttons = all("#agents button");
let searchTexts;

function mark(name, elements) {
  for (const element of all("." + name)) element.classList.remove(name);
  for (const element of elements) element.classList.add(name);
}

function filter() {
  const agents = buttons.filter((button) => button.getAttribute("aria-pressed") === "true").map(({ value }) => value);
  const words = byId("search").value.toLowerCase();
  if (words) {
    searchTexts ??= rows.map((row, at) =>
      [row, ...all("pre", byId("detail-message-" + (at + 1)).content)].map((part) => part.textContent).join(" ").toLowerCase());
  }
  rows.forEach((row, at) => {
    row.hidden = (agents.length > 0 && !agents.includes(row.dataset.colour)) || (words !== "" && !searchTexts[at].includes(words));
  });
  const shown = rows.filter((row) => !row.hidden).length;
  byId("rows").classList.toggle("filtered", shown < rows.length);
  byId("matches").textContent = shown < rows.length ? shown + " of " + rows.length : "";
}

function reveal(numbers) {
  const targets = numbers.map((number) => rows[number - 1]);
  if (targets.some((row) => row.hidden)) {
    for (const button of buttons) button.setAttribute("aria-pressed", "false");
    byId("search").value = "";
    filter();
  }
  // The last one wins if they do not all fit. scrollIntoView would also scroll a narrow page away from the details.
  const scroller = byId("scroller");
  for (const { offsetTop: top, offsetHeight: height } of targets) {
    scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, top - height), top + 2 * height - scroller.clientHeight);
  }
}

/** A path may use edges that the drawing leaves out as redundant, and each of those gets an arc of its own. */
function arc(from, to) {
  const drawn = document.querySelector('[data-edge="' + from + " " + to + '"]');
  if (drawn) return drawn.getAttribute("d");
  const [[x1, y1], [x2, y2]] = [from, to].map((number) => ["cx", "cy"].map((axis) => +byId("dot-" + number).getAttribute(axis)));
  const side = Math.min(x1, x2) - 26;
  const turn = Math.min(36, (y2 - y1) / 2);
  return ["M", x1, y1, "Q", side, y1, side, y1 + turn, "V", y2 - turn, "Q", side, y2, x2, y2].join(" ");
}

function select() {
  const name = location.hash.slice(1) || "finding-1";
  const template = byId("detail-" + name);
  if (!template) return;
  const detail = byId("detail");
  detail.replaceChildren(template.content.cloneNode(true));
  detail.scrollTop = 0;
  mark("selected", all("a.row, nav a").filter((link) => link.hash === "#" + name));
  if (name.startsWith("message-")) return reveal([+name.slice("message-".length)]);

  const paths = all(".path", detail).map((path) => all("[data-jump]", path).map((link) => +link.dataset.jump));
  mark("on-path", paths.flat().flatMap((number) => [rows[number - 1], byId("dot-" + number)]));
  byId("trail").setAttribute("d", paths.flatMap((path) => path.slice(1).map((to, at) => arc(path[at], to))).join(" "));
  reveal(paths[0] ?? []);
}

byId("detail").addEventListener("click", (event) => {
  const link = event.target.closest(".path [data-jump]");
  if (!link || link.classList.contains("visited-step")) return;
  // The first click shows the step in the conversation and keeps the path open; a second opens the message.
  event.preventDefault();
  mark("visited-step", [link]);
  reveal([+link.dataset.jump]);
});
for (const button of buttons) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", String(button.getAttribute("aria-pressed") !== "true"));
    filter();
  });
}
byId("search").addEventListener("input", filter);
addEventListener("hashchange", select);
select();
`;
