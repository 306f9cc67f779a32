import { hash } from "node:crypto";
import { Markup, markup } from "./markup.js";
import type { Message } from "./message.js";
import { findingDetail, messageDetail } from "./page-details.js";
import { badge, colourOf, findingLink, grantCard, heading } from "./page-parts.js";
import { SCRIPT } from "./page-script.js";
import { STYLE } from "./page-style.js";
import { type Finding, isDenial, type Report, summarize } from "./report.js";

function row(message: Message, findings: readonly Finding[], report: Report): Markup {
  const { index, kind, agent, parents, notes, preview, isBookkeeping } = message;
  const data = markup`data-agent="${report.agents.indexOf(agent)}" data-parents="${parents.map((at) => at + 1).join(" ")}"`;
  return markup`<a class="row ${kind} ${colourOf(agent, report)}${isBookkeeping && " bookkeeping"}" id="row-${index + 1}" href="#message-${index + 1}" tabindex="-1" ${data}>
    <span class="line">${heading(message, report)}
      ${notes.map((note) => markup` <span class="badge note">${note}</span>`)}${findings.map(badge)}
    </span>
    <span class="preview">${preview}</span>
  </a>`;
}

function filters(report: Report): Markup {
  const { agents, messages } = report;
  const toggles = (agents.length > 1 ? agents : []).map(
    (agent, at) =>
      markup`<button type="button" class="agent ${colourOf(agent, report)}" value="${at}" aria-pressed="false">${agent}</button>`,
  );
  const hasBookkeeping = messages.some(({ isBookkeeping }) => isBookkeeping);
  return markup`<div id="filters">
    <input id="search" type="search" placeholder="Search messages" aria-label="Search messages" aria-keyshortcuts="/">
    <span id="matches" class="faint" role="status"></span>
    <div id="agents" role="group" aria-label="Show only these agents">${toggles}</div>
    <label class="faint" ${!hasBookkeeping && "hidden"}><input id="bookkeeping" type="checkbox"> Bookkeeping</label>
  </div>`;
}

const allowed = (source: string): string => `'sha256-${hash("sha256", source, "base64")}'`;

/** One page that loads nothing. Its content security policy admits only its own style and script. */
export function renderPage(report: Report, chosen?: Finding): string {
  const { messages, findings, grants } = report;
  const askedAt = messages.map((): Finding[] => []);
  for (const finding of findings) askedAt[finding.inputs[0]?.index ?? -1]?.push(finding);
  const first = chosen ?? findings.find(isDenial) ?? findings[0];
  const policy = `default-src 'none'; base-uri 'none'; style-src ${allowed(STYLE)}; script-src ${allowed(SCRIPT)}`;
  const who = `tenant ${report.tenant}${report.principal === undefined ? "" : `, principal ${report.principal}`}`;

  return markup`<!doctype html>
  <html lang="en"><head>
    <meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
    <meta http-equiv="Content-Security-Policy" content="${policy}">
    <title>Session ${report.id} - Forebear</title>
    <style>${new Markup(STYLE)}</style>
  </head><body>
    <header>
      <span class="brand">Forebear</span><h1>${report.id}</h1><span class="faint">${summarize(report)}</span>
      <span class="faint who">${report.isReplay ? "replayed" : who}</span>
      <button type="button" id="skip">Go to the messages</button>
    </header>
    <nav aria-labelledby="decisions">
      <h2 id="decisions" class="title">Denials and approvals</h2>
      <div id="findings">${findings.length > 0 ? findings.map(findingLink) : markup`<p class="faint">None.</p>`}</div>
    </nav>
    <main data-first="${first?.decision.anchor}">
      <p id="back" hidden><a class="link" href="#">Back to the decision</a> <button type="button" class="link">Back to the messages</button></p>
      <div id="detail">
        <h2 class="summary">${first?.summary ?? "No call was denied or held."}</h2>
        <p class="faint">Select a message to read all of it.</p>
      </div>
    </main>
    <section id="conversation" aria-label="Messages">
      ${filters(report)}
      <div id="scroller"><div id="rows">
        <svg id="graph" aria-hidden="true"><g id="edges"></g><path id="trail"/><g id="dots"></g></svg>
        ${messages.map((message) => row(message, askedAt[message.index] ?? [], report))}
      </div></div>
    </section>
    ${
      grants.length > 0 &&
      markup`<aside aria-labelledby="grants" tabindex="0">
        <h2 id="grants" class="title">Grants</h2>${grants.map((grant) => grantCard(grant, report))}
      </aside>`
    }
    ${findings.map((finding) => findingDetail(finding, report))}
    ${messages.map((message) => messageDetail(message, askedAt[message.index] ?? [], report))}
    <script>${new Markup(SCRIPT)}</script>
  </body></html>`.source;
}
