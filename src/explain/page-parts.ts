/** The pieces that the page shows in more than one place. */

import type { GrantStatus } from "../grants/grant.js";
import { describeGrant } from "./grants.js";
import { type Markup, markup } from "./markup.js";
import type { Message } from "./message.js";
import { AGENT_COLOURS } from "./page-style.js";
import { count, type Finding, isDenial, type Report } from "./report.js";

/** Of one text, so that a session with large results still opens quickly. */
const MAX_SHOWN_CHARACTERS = 50_000;

export const colourOf = (agent: string, { agents }: Report): string =>
  `c${agents.indexOf(agent) % AGENT_COLOURS}`;

export function block(text: string): Markup {
  const hidden = text.length - MAX_SHOWN_CHARACTERS;
  const more = hidden > 0 && markup`<p class="faint">and ${count(hidden, "more character")}</p>`;
  return markup`<pre>${text.slice(0, MAX_SHOWN_CHARACTERS)}</pre>${more}`;
}

export function badge(finding: Finding): Markup {
  const tone = isDenial(finding) ? "deny" : /^approved|repeated/.test(finding.outcome) ? "note" : "ask";
  return markup`<span class="badge ${tone}">${finding.outcome}</span>`;
}

export function heading({ index, agent, label }: Message, report: Report): Markup {
  return markup`<span class="number">${index + 1}</span> <span class="agent ${colourOf(agent, report)}">${agent}</span> <span class="label">${label}</span>`;
}

export function step(message: Message, report: Report): Markup {
  return markup`<li><a href="#message-${message.index + 1}" data-number="${message.index + 1}">
    <span class="line">${heading(message, report)}</span><span class="quote">${message.preview}</span>
  </a></li>`;
}

export function findingLink(finding: Finding): Markup {
  const { decision, tool, source, grounds, agent, inputs } = finding;
  const subject = source?.value
    ? `${source.value.path}: ${source.value.text.slice(0, 200)}`
    : grounds[0]?.message;
  return markup`<a class="card" href="#${decision.anchor}">
    <span class="line"><code>${tool}</code> ${badge(finding)}</span>
    <span class="quote">${subject}</span>
    <span class="faint">${agent}${inputs[0] && `, message ${inputs[0].index + 1}`}</span>
  </a>`;
}

/** `broken` is the label of the term to point out. */
export function grantCard(
  grant: GrantStatus,
  { grants, findings, messages }: Report,
  broken?: string,
): Markup {
  const terms = describeGrant(grant, grants).map(([label, text]) =>
    label === broken
      ? markup`<dt class="broken">${label}</dt><dd class="broken">${text} <span class="badge deny">limit hit</span></dd>`
      : markup`<dt>${label}</dt><dd>${text}</dd>`,
  );
  const number = grants.indexOf(grant) + 1;
  // Only a decision ties a grant to a conversation.
  const task =
    messages[findings.find(({ decision }) => decision.grantId === grant.grantId)?.inputs[0]?.task ?? -1];
  return markup`<div class="card grant" title="${grant.grantId}">
    <span class="line"><strong>Grant ${number}</strong> <code>${grant.delegate}</code></span>
    ${task && markup`<a class="quote link" href="#message-${task.index + 1}">Message ${task.index + 1}: ${task.preview}</a>`}
    <dl>${terms}</dl>
  </div>`;
}
