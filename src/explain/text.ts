import { safe } from "../lib/terminal-text.js";
import { describeGrant, grantName } from "./grants.js";
import type { Message } from "./message.js";
import {
  countOthers,
  endsRule,
  type Finding,
  type Ground,
  isDenial,
  type Report,
  summarize,
} from "./report.js";
import type { Passage } from "./source.js";

type Paint = (style: "bold" | "dim" | "red" | "yellow", text: string) => string;

const QUOTE_LENGTH = 100;

const step = ({ index, agent, label, preview }: Message): string =>
  `#${index + 1} [${safe(agent)}] ${safe(label)}${preview && `: ${safe(preview, QUOTE_LENGTH)}`}`;

function passageLine(passage: Passage, paint: Paint): string {
  const parts = passage.map(({ text, isValue }) => {
    const shown = safe(text.replace(/\s+/g, " "));
    return isValue ? paint("red", shown) : shown;
  });
  return `  > ${parts.join("").trim()}`;
}

function groundLines({ message, place, ruleText }: Ground, quotesRule: boolean, paint: Paint): string[] {
  return [
    `${safe(message)} ${paint("dim", `(${safe(place)})`)}`,
    ...(quotesRule && ruleText ? ruleText.split("\n") : []).map((line) =>
      paint("dim", `  | ${safe(line.replaceAll("\t", "    "))}`),
    ),
  ];
}

function findingLines(finding: Finding, { grants }: Report, paint: Paint): string[] {
  const { number, outcome, tool, decision, agent, inputs, source, path, otherPaths, limit } = finding;
  const verdict = paint(isDenial(finding) ? "red" : "yellow", outcome);
  const asker = `by ${safe(agent)}${inputs[0] ? ` at #${inputs[0].index + 1}` : ""}`;
  const steps = path.map((message, at) => `  ${at === 0 ? "from" : "  ->"} ${step(message)}`);
  const others = otherPaths.map(([cause]) => `#${(cause as Message).index + 1}`);
  const terms = limit ? describeGrant(limit.grant, grants).filter(([label]) => label === limit.term) : [];
  const details = [
    safe(finding.summary),
    ...(source?.passage.length ? [passageLine(source.passage, paint)] : []),
    ...finding.grounds.flatMap((ground, at, all) => groundLines(ground, endsRule(all, at), paint)),
    ...terms.map((term) => `  | ${limit && grantName(limit.grant, grants)}, ${safe(term.join(": "))}`),
    ...(source ? [...steps, `    -> ${safe(tool)}`] : []),
    ...(others.length > 0 ? [`  ${countOthers(finding)}, from ${others.join(", ")}`] : []),
    ...finding.remedies.map((remedy) => `Suggested: ${safe(remedy)}`),
  ];
  const args = safe(JSON.stringify(decision.args ?? {}), 2 * QUOTE_LENGTH);
  return [
    "",
    `${number}. ${verdict}: ${paint("bold", safe(tool))} ${args} ${asker}`,
    ...details.map((line) => `   ${line}`),
  ];
}

/** Each denial, or only the `chosen` one, with its source, rule and path, then the grants. */
export function renderText(report: Report, paint: Paint = (_, text) => text, chosen?: Finding): string {
  const { grants } = report;
  const lines = [
    `Session ${paint("bold", safe(report.id))}: ${summarize(report)}`,
    ...(chosen ? [chosen] : report.findings).flatMap((finding) => findingLines(finding, report, paint)),
    ...grants.flatMap((grant) => [
      "",
      `Grant to ${paint("bold", safe(grant.delegate))} (${grantName(grant, grants)}, depth ${grant.depth}, ${safe(grant.grantId)})`,
      ...describeGrant(grant, grants).map(([label, text]) => `   ${safe(label)}: ${safe(text)}`),
    ]),
  ];
  return `${lines.join("\n")}\n`;
}
