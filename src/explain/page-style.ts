import { ROW_HEIGHT } from "./drawing.js";

/** Red and amber are kept for verdicts. */
const AGENT_HUES = [258, 165, 305, 215, 130, 340];

export const AGENT_COLOURS = AGENT_HUES.length;

export const STYLE = `
:root {
  color-scheme: light dark;
  --paper: #fff; --panel: #f7f8fa; --line: #e2e5ea; --ink: #1b2029; --faint: #626b7a; --chosen: #e9eefb;
  --deny: #c62a35; --deny-wash: #fdf0f0; --ask: #8f5a00; --ask-wash: #fdf3dc; --agent-light: 0.52;
  --mono: ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace;
}
@media (prefers-color-scheme: dark) {
  :root {
    --paper: #14171c; --panel: #1a1e25; --line: #2c323c; --ink: #e4e7ec; --faint: #98a1b0; --chosen: #232c40;
    --deny: #ff8088; --deny-wash: #331d21; --ask: #f0bb5a; --ask-wash: #322815; --agent-light: 0.76;
  }
}
${AGENT_HUES.map((hue, at) => `.c${at} { --agent: oklch(var(--agent-light) 0.14 ${hue}); }`).join("\n")}
* { box-sizing: border-box; }
[hidden] { display: none !important; }
body {
  margin: 0; height: 100vh; display: grid; background: var(--paper); color: var(--ink);
  grid-template: auto minmax(0, 1fr) / minmax(220px, 19%) minmax(0, 1fr) minmax(320px, 33%);
  font: 14px/1.45 system-ui, -apple-system, "Segoe UI", Roboto, "Helvetica Neue", Arial, sans-serif;
}
a { color: inherit; text-decoration: none; }
code, pre, .place, .id { font-family: var(--mono); }
p { margin: 6px 0; overflow-wrap: anywhere; }
pre {
  margin: 8px 0; padding: 10px 12px; max-height: 55vh; overflow: auto; font-size: 12px; line-height: 1.55;
  white-space: pre-wrap; overflow-wrap: anywhere; background: var(--paper); border: 1px solid var(--line); border-radius: 8px;
}
h3 { margin: 20px 0 8px; font-size: 11px; letter-spacing: 0.06em; text-transform: uppercase; color: var(--faint); }
h3 code, .place { margin-left: 4px; text-transform: none; letter-spacing: 0; font-weight: 400; color: var(--ink); overflow-wrap: anywhere; }
.faint { color: var(--faint); font-size: 12px; }
.id { margin-top: 24px; font-size: 10px; }

header { grid-column: 1 / -1; display: flex; flex-wrap: wrap; align-items: baseline; gap: 4px 14px; padding: 13px 18px; border-bottom: 1px solid var(--line); }
h1 { margin: 0; font-size: 15px; font-weight: 600; overflow-wrap: anywhere; }
.brand { padding-right: 14px; border-right: 1px solid var(--line); font-size: 15px; font-weight: 700; }
.summary { color: var(--faint); }
.who { margin-left: auto; }
nav, aside { overflow: auto; background: var(--panel); }
nav { padding: 0 14px 14px; border-right: 1px solid var(--line); }
aside { padding: 18px 20px; border-left: 1px solid var(--line); }
aside h2 { margin: 0 0 10px; font-size: 16px; }

.line { display: flex; align-items: center; gap: 8px; white-space: nowrap; }
.line > * { overflow: hidden; text-overflow: ellipsis; }
.line code { font-weight: 600; }
.number { flex: none; color: var(--faint); font-size: 0.86em; font-variant-numeric: tabular-nums; }
.agent { color: var(--agent); font-weight: 600; }
.label { color: var(--faint); }
.unattributed .label { color: var(--ask); font-weight: 600; }
.badge { flex: none; padding: 1px 8px; border-radius: 10px; font-size: 11px; font-weight: 600; color: var(--faint); background: var(--line); }
.badge.deny { color: var(--paper); background: var(--deny); }
.badge.ask { color: var(--ask); background: var(--ask-wash); }
.quote { display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 2; overflow: hidden; overflow-wrap: anywhere; font-size: 13px; }
.card { display: grid; grid-template-columns: minmax(0, 1fr); gap: 4px; margin-bottom: 8px; padding: 10px 12px; font-size: 13px; background: var(--paper); border: 1px solid var(--line); border-radius: 8px; }
.card .line { justify-content: space-between; }
a.card:hover { border-color: var(--faint); }
a.card.selected { border-color: var(--ink); }
dl { display: grid; grid-template-columns: fit-content(45%) minmax(0, 1fr); gap: 2px 10px; margin: 2px 0 0; font-size: 12px; overflow-wrap: anywhere; }
dt { color: var(--faint); }
dd { margin: 0; }

main { display: flex; flex-direction: column; }
#filters { display: flex; align-items: center; gap: 10px; padding: 10px 16px; border-bottom: 1px solid var(--line); }
#agents { display: flex; flex: 1; flex-wrap: wrap; gap: 6px; max-height: 92px; overflow: auto; }
button, input { padding: 3px 11px; font: inherit; font-size: 12px; background: none; border: 1px solid var(--line); border-radius: 14px; }
button { cursor: pointer; }
button[aria-pressed="true"] { color: var(--paper); background: var(--agent); border-color: var(--agent); }
input { width: 160px; color: inherit; }
#scroller { flex: 1; min-height: 0; overflow: auto; }
#rows { position: relative; padding-bottom: 12px; }
.row {
  display: block; height: ${ROW_HEIGHT}px; padding: 6px 16px 0 var(--gutter); font-size: 13px;
  content-visibility: auto; contain-intrinsic-size: auto ${ROW_HEIGHT}px; box-shadow: inset 0 -1px var(--panel);
}
.row:hover { background: var(--panel); }
.row.on-path { background: var(--deny-wash); }
.row.selected { background: var(--chosen); }
.preview { display: block; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.system .preview, .refusal .preview { color: var(--faint); }
.filtered .row { padding-left: 16px; }
.filtered #graph { display: none; }

#graph { position: absolute; z-index: 1; pointer-events: none; }
#edges path { fill: none; stroke: var(--agent); stroke-width: 1.75; opacity: 0.55; }
#dots circle { fill: var(--paper); stroke: var(--agent); stroke-width: 2; }
#dots .model { fill: var(--agent); }
#dots .join { r: 2.5px; }
#dots .unattributed { stroke: var(--ask); stroke-dasharray: 2 2; }
#dots .on-path { fill: var(--deny); stroke: var(--deny); }
#trail { fill: none; stroke: var(--deny); stroke-width: 2.5; stroke-linecap: round; }

.reason { margin-top: 16px; font-size: 15px; font-weight: 600; }
.steps { margin: 0 0 12px; padding: 0; list-style: none; font-size: 13px; }
.steps a { display: block; padding: 5px 8px; border-radius: 6px; }
.steps a:hover, .steps .visited-step { background: var(--chosen); }
.path li { position: relative; margin-left: 5px; padding-left: 12px; }
.path li::before, .path li::after { content: ""; position: absolute; background: var(--deny); }
.path li::before { left: -5px; top: 10px; width: 10px; height: 10px; border-radius: 5px; }
.path li:not(:last-child)::after { left: -1px; top: 15px; width: 2px; height: 100%; }
.path .end { padding: 5px 0 0 20px; color: var(--deny); font-weight: 600; }
.path .end::before { border-radius: 2px; }

@media (max-width: 900px) {
  body { height: auto; grid-template: auto auto auto 80vh / minmax(0, 1fr); }
  nav { max-height: 35vh; }
  #filters { flex-wrap: wrap; }
  #agents { flex-basis: 100%; }
  aside { grid-row: 3; max-height: 70vh; border: solid var(--line); border-width: 1px 0; }
}
`;
