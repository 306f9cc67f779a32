/** What the page shows of the selection. Each is a template, which the script copies in. */

import { type Markup, markup } from "./markup.js";
import type { Message } from "./message.js";
import { badge, block, findingLink, grantCard, heading, step } from "./page-parts.js";
import { countOthers, endsRule, type Finding, type Ground, type Report } from "./report.js";
import type { Source } from "./source.js";

/** Reasons and summaries put the names of arguments in backticks. */
const prose = (text = ""): (Markup | string)[] =>
  text.split(/`([\w.[\]*-]+)`/).map((part, at) => (at % 2 ? markup`<code>${part}</code>` : part));

function passage({ message, passage: parts }: Source, report: Report): Markup {
  const { resultOf, index } = message;
  // Blank lines would push the value and the rule off the screen.
  const text = parts.map(({ text, isValue }) =>
    isValue ? markup`<mark>${text}</mark>` : text.replace(/\n\s*\n/g, "\n"),
  );
  return markup`<figure class="source">
    <figcaption class="line">${heading(message, report)} <span class="faint given">${resultOf?.arguments.replace(/^\{\}$/, "").slice(0, 200)}</span>
      <a class="link" href="#message-${index + 1}">Read all</a>
    </figcaption>
    ${parts.length > 0 && markup`<blockquote>${text}</blockquote>`}
  </figure>`;
}

function ground({ message, place, ruleText }: Ground, at: number, all: readonly Ground[]): Markup {
  return markup`<p class="reason">${prose(message)}</p>
    ${endsRule(all, at) && markup`<p class="place">${place}</p>${ruleText !== undefined && markup`<pre class="rule">${ruleText}</pre>`}`}`;
}

function path(steps: readonly Message[], { tool }: Finding, report: Report): Markup {
  return markup`<ol class="steps path">
    ${steps.map((message) => step(message, report))}<li class="end"><code>${tool}</code></li>
  </ol>`;
}

export function findingDetail(finding: Finding, report: Report): Markup {
  const { decision, tool, summary, source, grounds, limit, remedies, otherPaths, isCapped } = finding;
  const grant = limit?.grant ?? report.grants.find(({ grantId }) => grantId === decision.grantId);
  const ran = finding.outcome.startsWith("would");
  const others = markup`<details class="others"><summary>${countOthers(finding)}</summary>
    ${isCapped && markup`<p class="faint">A decision keeps ten causes for each rule, and this one may have had more.</p>`}
    ${otherPaths.map((steps) => path(steps, finding, report))}
  </details>`;
  return markup`<template id="detail-${decision.anchor}">
    <p class="line"><code>${tool}</code> ${badge(finding)}
      ${ran && markup` <span class="faint">${report.isReplay ? "In the recording" : "In observe mode"} it was not stopped.</span>`}
    </p>
    <h2 class="summary" tabindex="-1">${prose(summary)}</h2>
    ${source && passage(source, report)}
    <h3>${limit ? "The grant" : grounds.length > 1 ? "The rules" : "The rule"}</h3>
    ${limit ? markup`<p class="reason">${grounds[0]?.message}</p>${grantCard(limit.grant, report, limit.term)}` : grounds.map(ground)}
    ${remedies.length > 0 && markup`<h3>What would allow it</h3><ul class="remedies">${remedies.map((text) => markup`<li>${text}</li>`)}</ul>`}
    ${finding.path.length > 0 && markup`<h3>${source ? "How it reached the call" : "Asked for by"}</h3>${path(finding.path, finding, report)}`}
    ${otherPaths.length > 0 && others}
    <h3>Arguments</h3>${block(JSON.stringify(decision.args ?? {}, undefined, 2))}
    ${!limit && grant && markup`<h3>Under the grant</h3>${grantCard(grant, report)}`}
  </template>`;
}

export function messageDetail(message: Message, findings: readonly Finding[], report: Report): Markup {
  const { index, id, text, calls, resultOf, parents, original } = message;
  const sources = parents.map((parent) => step(report.messages[parent] as Message, report));
  return markup`<template id="detail-message-${index + 1}">
    <h2 class="line" tabindex="-1">${heading(message, report)}</h2>
    ${findings.map(findingLink)}
    ${text !== "" && original === undefined && block(text)}
    ${calls.map((call) => markup`<h3>Calls <code>${call.name}</code></h3>${block(call.arguments)}`)}
    ${resultOf && markup`<h3>Result of <code>${resultOf.name}</code></h3>${block(resultOf.arguments)}`}
    ${sources.length > 0 && markup`<h3>Computed from</h3><ol class="steps">${sources}</ol>`}
    <p class="faint id">${id}</p>
  </template>`;
}
