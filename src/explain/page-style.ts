import { ROW_HEIGHT } from "./page-graph.js";

/** Red and amber are kept for verdicts. */
const AGENT_HUES = [258, 165, 305, 215, 130, 340];

export const AGENT_COLOURS = AGENT_HUES.length;

export const STYLE = `
:root {
  color-scheme: light dark;
  --paper: #fff; --panel: #f7f8fa; --line: #e2e5ea; --ink: #1b2029; --faint: #59616f; --chosen: #e9eefb;
  --deny: #c62a35; --deny-wash: #fdf0f0; --ask: #8f5a00; --ask-wash: #fdf3dc; --agent-light: 0.48;
  --link: #2450c4; --marker: #ffe58a;
  --mono: ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace;
}
@media (prefers-color-scheme: dark) {
  :root {
    --paper: #14171c; --panel: #1a1e25; --line: #2c323c; --ink: #e4e7ec; --faint: #a3acba; --chosen: #232c40;
    --deny: #ff8088; --deny-wash: #331d21; --ask: #f0bb5a; --ask-wash: #322815; --agent-light: 0.78;
    --link: #9db7ff; --marker: #6b5410;
  }
}
${AGENT_HUES.map((hue, at) => `.c${at} { --agent: oklch(var(--agent-light) 0.14 ${hue}); }`).join("\n")}
* { box-sizing: border-box; }
[hidden] { display: none !important; }
body {
  margin: 0; height: 100vh; display: grid; background: var(--paper); color: var(--ink);
  grid-template: "header header header" auto "nav main list" minmax(0, auto) "grants main list" minmax(0, 1fr)
    / minmax(220px, 19%) minmax(0, 1fr) minmax(0, 40%);
  font: 14px/1.45 system-ui, -apple-system, "Segoe UI", Roboto, "Helvetica Neue", Arial, sans-serif;
}
a { color: inherit; text-decoration: none; }
:focus-visible { outline: 2px solid var(--link); outline-offset: -2px; }
h2:focus-visible { outline: none; }
code, pre, blockquote, .place, .id { font-family: var(--mono); }
p { margin: 6px 0; overflow-wrap: anywhere; }
pre, blockquote { margin: 8px 0; padding: 10px 12px; font-size: 12px; line-height: 1.55; white-space: pre-wrap; overflow-wrap: anywhere; }
pre { background: var(--panel); border-radius: 8px; }
mark { color: var(--ink); background: var(--marker); border-radius: 3px; font-weight: 700; }
h3, .title { margin: 26px 0 8px; font-size: 11px; letter-spacing: 0.06em; text-transform: uppercase; color: var(--faint); }
h3 code { margin-left: 4px; text-transform: none; letter-spacing: 0; font-weight: 400; color: var(--ink); overflow-wrap: anywhere; }
.faint, .place { color: var(--faint); font-size: 12px; }
.id { margin-top: 24px; font-size: 11px; }
button, #search { padding: 4px 12px; font: inherit; font-size: 13px; color: inherit; background: none; border: 1px solid var(--line); border-radius: 22px; }
button, summary, label { cursor: pointer; }
.link { flex: none; padding: 4px 0; font-size: 13px; color: var(--link); text-decoration: underline; border: 0; border-radius: 0; }

header { grid-area: header; display: flex; flex-wrap: wrap; align-items: baseline; gap: 4px 14px; padding: 13px 18px; border-bottom: 1px solid var(--line); }
h1 { margin: 0; font-size: 14px; font-weight: 600; overflow-wrap: anywhere; }
.brand { padding-right: 14px; border-right: 1px solid var(--line); font-size: 15px; font-weight: 700; }
.who { margin-left: auto; overflow-wrap: anywhere; }
#skip { position: absolute; top: 8px; right: 12px; background: var(--paper); }
#skip:not(:focus) { clip-path: inset(50%); }
nav, aside { padding: 0 14px; background: var(--panel); border-right: 1px solid var(--line); }
nav { grid-area: nav; grid-row-end: span 2; display: flex; flex-direction: column; min-height: 0; }
body:has(aside) nav { grid-row-end: auto; max-height: 55vh; }
#findings { position: relative; overflow: auto; }
aside { grid-area: grants; overflow: auto; }
.title { margin-top: 18px; }
main { grid-area: main; overflow: auto; padding: 16px 28px 32px; }
main h2 { margin: 0 0 10px; font-size: 16px; }
main .summary { margin: 10px 0 16px; font-size: 18px; line-height: 1.4; font-weight: 600; overflow-wrap: anywhere; }
#back { display: flex; gap: 18px; margin: 0 0 10px; }

.line { display: flex; align-items: center; gap: 8px; white-space: nowrap; }
.line > * { overflow: hidden; text-overflow: ellipsis; }
.line code { font-weight: 600; }
p.line, .card .line { flex-wrap: wrap; row-gap: 2px; }
.number { flex: none; color: var(--faint); font-size: 0.86em; font-variant-numeric: tabular-nums; }
.agent { color: var(--agent); font-weight: 600; }
.label { color: var(--faint); }
.unattributed .label, .declared .label { color: var(--ask); font-weight: 600; }
.badge { flex: none; padding: 1px 8px; border-radius: 10px; font-size: 11px; font-weight: 600; white-space: nowrap; color: var(--faint); background: var(--line); }
.badge.deny { color: var(--paper); background: var(--deny); }
.badge.ask { color: var(--ask); background: var(--ask-wash); }
.quote { display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 2; overflow: hidden; overflow-wrap: anywhere; font-size: 13px; }
.card { display: grid; grid-template-columns: minmax(0, 1fr); align-content: start; gap: 4px; margin-bottom: 8px; padding: 10px 12px; font-size: 13px; background: var(--paper); border: 1px solid var(--line); border-radius: 8px; }
.card .line { justify-content: space-between; }
a.card:hover { border-color: var(--faint); }
a.card[aria-current] { border-color: var(--ink); }
dl { display: grid; grid-template-columns: fit-content(45%) minmax(0, 1fr); gap: 2px 10px; margin: 2px 0 0; font-size: 12px; overflow-wrap: anywhere; }
dt { color: var(--faint); }
dd { margin: 0; }
.broken { color: var(--deny); font-weight: 600; }

.source { margin: 0; border: 1px solid var(--line); border-left: 3px solid var(--deny); border-radius: 8px; }
.source figcaption { padding: 4px 12px; font-size: 13px; }
.source .given { flex: 1 1 0; }
.quote.link { padding: 0; margin: 4px 0; }
.source blockquote { margin: 0; border-top: 1px solid var(--line); font-size: 12.5px; }
.reason { font-weight: 600; }
.reason code, .summary code { padding: 0 4px; font-size: 0.9em; background: var(--chosen); border-radius: 4px; }
.remedies { margin: 0; padding-left: 18px; overflow-wrap: anywhere; }
summary { padding: 6px 0; color: var(--link); }
.steps { margin: 0 0 12px; padding: 0; list-style: none; font-size: 13px; }
.steps a { display: block; padding: 5px 8px; border-radius: 6px; }
.steps a:hover { background: var(--chosen); }
.path li { position: relative; margin-left: 5px; padding-left: 12px; }
.path li::before, .path li::after { content: ""; position: absolute; background: var(--deny); }
.path li::before { left: -5px; top: 10px; width: 10px; height: 10px; border-radius: 5px; }
.path li:not(:last-child)::after { left: -1px; top: 15px; width: 2px; height: 100%; }
.path .end { padding: 5px 0 0 20px; color: var(--deny); font-weight: 600; overflow-wrap: anywhere; }
.path .end::before { border-radius: 2px; }

#conversation { grid-area: list; display: flex; flex-direction: column; min-height: 0; border-left: 1px solid var(--line); }
#filters { display: flex; flex-wrap: wrap; align-items: center; gap: 8px; padding: 10px 16px; border-bottom: 1px solid var(--line); }
#filters label { display: flex; align-items: center; gap: 4px; min-height: 24px; }
#search { flex: 1 1 150px; min-width: 0; }
#agents { display: flex; flex-wrap: wrap; gap: 6px; max-height: 100px; overflow: auto; overflow-wrap: anywhere; }
#agents .agent { color: var(--agent); font-weight: 600; }
#agents [aria-pressed="true"] { color: var(--paper); background: var(--agent); border-color: var(--agent); }
#scroller { flex: 1; min-height: 0; overflow: auto; }
#rows { position: relative; padding-bottom: 12px; }
.row {
  display: block; height: ${ROW_HEIGHT}px; padding: 6px 16px 0 var(--gutter); font-size: 13px; box-shadow: inset 0 -1px var(--panel);
}
.row:nth-child(n + 200) { content-visibility: auto; contain-intrinsic-size: auto ${ROW_HEIGHT}px; }
.row:hover { background: var(--panel); }
.row.on-path { background: var(--deny-wash); }
.row.selected { background: var(--chosen); }
.preview { display: block; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.system .preview, .refusal .preview, .bookkeeping .preview { color: var(--faint); }

#graph { position: absolute; z-index: 1; pointer-events: none; }
#edges path { fill: none; stroke: var(--agent); stroke-width: 1.75; opacity: 0.55; }
#edges .skips { stroke-dasharray: 3 4; }
#dots circle { fill: var(--paper); stroke: var(--agent); stroke-width: 2; }
#dots .model { fill: var(--agent); }
#dots .bookkeeping { r: 2.5px; }
#dots .unattributed { stroke: var(--ask); stroke-dasharray: 2 2; }
#dots .on-path { fill: var(--deny); stroke: var(--deny); }
#trail { fill: none; stroke: var(--deny); stroke-width: 2.5; stroke-linecap: round; }

@media (max-width: 900px) {
  body { display: block; height: auto; }
  header { padding: 10px 16px; }
  .brand { padding: 0; border: 0; }
  .who, nav:not(:has(a + a)) { display: none; }
  nav, aside { padding: 1px 16px 8px; border: 0; }
  nav .title { margin-top: 10px; }
  nav .quote { -webkit-line-clamp: 1; }
  #findings { display: grid; grid-auto-flow: column; grid-auto-columns: 230px; gap: 8px; }
  main { padding: 12px 16px 24px; }
  main .summary { font-size: 17px; }
  #conversation { height: 85vh; border: solid var(--line); border-width: 1px 0; }
  button, #search, #filters label, .link, summary { min-height: 44px; align-content: center; }
  #search { font-size: 16px; }
}
`;
