import { hash } from "node:crypto";
import type { GrantStatus } from "../grants/grant.js";
import { drawGraph } from "./drawing.js";
import { Markup, markup } from "./markup.js";
import type { Message } from "./messages.js";
import { SCRIPT } from "./page-script.js";
import { AGENT_COLOURS, STYLE } from "./page-style.js";
import { count, describeGrant, type Finding, type Ground, type Report, summarize } from "./report.js";

/** Of one text, so that a session with large results still opens quickly. */
const MAX_SHOWN_CHARACTERS = 50_000;

type ColourOf = (agent: string) => string;

function block(text: string): Markup {
  const hidden = text.length - MAX_SHOWN_CHARACTERS;
  const more = hidden > 0 && markup`<p class="faint">and ${count(hidden, "more character")}</p>`;
  return markup`<pre>${text.slice(0, MAX_SHOWN_CHARACTERS)}</pre>${more}`;
}

const tone = ({ outcome }: Finding): string => (outcome.endsWith("denied") ? "deny" : "ask");

const badge = (finding: Finding): Markup =>
  markup`<span class="badge ${tone(finding)}">${finding.outcome}</span>`;

function heading({ index, agent, label }: Message, colourOf: ColourOf): Markup {
  return markup`<span class="number">${index + 1}</span>
    <span class="agent ${colourOf(agent)}">${agent}</span><span class="label">${label}</span>`;
}

function step(message: Message, colourOf: ColourOf): Markup {
  return markup`<li><a href="#message-${message.index + 1}" data-jump="${message.index + 1}">
    <span class="line">${heading(message, colourOf)}</span><span class="quote">${message.preview}</span>
  </a></li>`;
}

function row(message: Message, findings: readonly Finding[], colourOf: ColourOf): Markup {
  const number = message.index + 1;
  return markup`<a class="row ${message.kind}" id="row-${number}" href="#message-${number}" data-colour="${colourOf(message.agent)}">
    <span class="line">${heading(message, colourOf)}
      ${message.notes.map((note) => markup`<span class="badge note">${note}</span>`)}${findings.map(badge)}
    </span>
    <span class="preview">${message.preview}</span>
  </a>`;
}

function findingLink(finding: Finding): Markup {
  return markup`<a class="card" href="#finding-${finding.number}">
    <span class="line"><code>${finding.tool}</code>${badge(finding)}</span>
    <span class="quote">${finding.grounds[0]?.message}</span>
    <span class="faint">${finding.agent}${finding.inputs[0] && `, message ${finding.inputs[0].index + 1}`}</span>
  </a>`;
}

function messageDetail(
  message: Message,
  findings: readonly Finding[],
  report: Report,
  colourOf: ColourOf,
): Markup {
  const { index, id, text, calls, resultOf, parents } = message;
  const sources = parents.map((parent) => step(report.messages[parent] as Message, colourOf));
  return markup`<template id="detail-message-${index + 1}">
    <h2 class="line">${heading(message, colourOf)}</h2>
    ${findings.map(findingLink)}
    ${text !== "" && block(text)}
    ${calls.map((call) => markup`<h3>Calls <code>${call.name}</code></h3>${block(call.arguments)}`)}
    ${resultOf && markup`<h3>Result of <code>${resultOf.name}</code></h3>${block(resultOf.arguments)}`}
    ${sources.length > 0 && markup`<h3>Computed from</h3><ol class="steps">${sources}</ol>`}
    <p class="faint id">${id}</p>
  </template>`;
}

function ground({ message, place, ruleText, paths }: Ground, tool: string, colourOf: ColourOf): Markup {
  const end = markup`<li class="end"><code>${tool}</code></li>`;
  return markup`<p class="reason">${message}</p>
    <h3>Decided by <span class="place">${place}</span></h3>
    ${ruleText !== undefined && markup`<pre class="rule">${ruleText}</pre>`}
    ${paths.length > 0 && markup`<h3>${paths.length > 1 ? "Paths" : "Path"} to the call</h3>`}
    ${paths.map((path) => markup`<ol class="steps path">${path.map((message) => step(message, colourOf))}${end}</ol>`)}`;
}

function findingDetail(finding: Finding, report: Report, colourOf: ColourOf): Markup {
  const { number, tool, args, inputs, grounds, suggestions, grantId } = finding;
  const grant = report.grants.find((status) => status.grantId === grantId);
  const traced = grounds.some(({ paths }) => paths.length > 0);
  return markup`<template id="detail-finding-${number}">
    <h2 class="line"><code>${tool}</code>${badge(finding)}</h2>
    ${block(args)}
    ${grounds.map((each) => ground(each, tool, colourOf))}
    ${!traced && inputs.length > 0 && markup`<h3>Asked for by</h3><ol class="steps path">${inputs.map((input) => step(input, colourOf))}</ol>`}
    ${suggestions.length > 0 && markup`<h3>Suggested</h3>${suggestions.map((text) => markup`<p>${text}</p>`)}`}
    ${grant && markup`<h3>Under the grant</h3>${grantCard(grant, report)}`}
  </template>`;
}

function grantCard(grant: GrantStatus, { grants }: Report): Markup {
  const parent = grants.find(({ grantId }) => grantId === grant.parentGrantId);
  return markup`<div class="card grant" title="${grant.grantId}">
    <span class="line"><code>${grant.delegate}</code>${parent && markup`<span class="faint">within ${parent.delegate}</span>`}</span>
    <dl>${describeGrant(grant).map(([label, text]) => markup`<dt>${label}</dt><dd>${text}</dd>`)}</dl>
  </div>`;
}

const allowed = (source: string): string => `'sha256-${hash("sha256", source, "base64")}'`;

/** One page that loads nothing. Its content security policy admits only its own style and script. */
export function renderPage(report: Report): string {
  const { messages, findings, grants, agents } = report;
  const positions = new Map(agents.map((agent, at) => [agent, at]));
  const colourOf: ColourOf = (agent) =>
    `c${(positions.get(agent) ?? 0) % AGENT_COLOURS} a${positions.get(agent) ?? 0}`;
  const askedAt = messages.map((): Finding[] => []);
  for (const finding of findings) askedAt[finding.inputs[0]?.index ?? -1]?.push(finding);
  const { width, svg } = drawGraph(messages, colourOf);
  const style = `${STYLE}:root{--gutter:${width}px}`;
  const policy = `default-src 'none'; base-uri 'none'; style-src ${allowed(style)}; script-src ${allowed(SCRIPT)}`;

  return markup`<!doctype html>
  <html lang="en"><head>
    <meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
    <meta http-equiv="Content-Security-Policy" content="${policy}">
    <title>Session ${report.id} - Forebear</title>
    <style>${new Markup(style)}</style>
  </head><body>
    <header>
      <span class="brand">Forebear</span><h1>${report.id}</h1><span class="summary">${summarize(report)}</span>
      <span class="faint who">tenant ${report.tenant}${report.principal !== undefined && `, principal ${report.principal}`}</span>
    </header>
    <nav aria-label="Decisions and grants">
      <h3>Denials and approvals</h3>
      ${findings.length > 0 ? findings.map(findingLink) : markup`<p class="faint">No call was denied or held.</p>`}
      ${grants.length > 0 && markup`<h3>Grants</h3>${grants.map((grant) => grantCard(grant, report))}`}
    </nav>
    <main>
      <div id="filters">
        <span id="agents">${agents.map(
          (agent) =>
            markup`<button type="button" class="agent ${colourOf(agent)}" value="${colourOf(agent)}" aria-pressed="false">${agent}</button>`,
        )}</span>
        <span id="matches" class="faint" role="status"></span>
        <input id="search" type="search" placeholder="Search messages" aria-label="Search messages">
      </div>
      <div id="scroller"><div id="rows">
        ${svg}${messages.map((message) => row(message, askedAt[message.index] ?? [], colourOf))}
      </div></div>
    </main>
    <aside id="detail" aria-label="Selection"><p class="faint">Select a message to read all of it.</p></aside>
    ${findings.map((finding) => findingDetail(finding, report, colourOf))}
    ${messages.map((message) => messageDetail(message, askedAt[message.index] ?? [], report, colourOf))}
    <script>${new Markup(SCRIPT)}</script>
  </body></html>`.source;
}
