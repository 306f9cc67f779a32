import { safe } from "../lib/terminal-text.js";
import type { Message } from "./messages.js";
import { describeGrant, type Finding, type Ground, type Report, summarize } from "./report.js";

type Paint = (style: "bold" | "dim" | "red" | "yellow", text: string) => string;

const QUOTE_LENGTH = 100;

const step = ({ index, agent, label, preview }: Message): string =>
  `#${index + 1} [${safe(agent)}] ${safe(label)}${preview && `: ${safe(preview, QUOTE_LENGTH)}`}`;

function groundLines({ message, place, ruleText, paths }: Ground, tool: string, paint: Paint): string[] {
  return [
    `${safe(message)} ${paint("dim", `(${safe(place)})`)}`,
    ...(ruleText?.split("\n") ?? []).map((line) =>
      paint("dim", `  | ${safe(line.replaceAll("\t", "    "))}`),
    ),
    ...paths.flatMap((path) => [
      ...path.map((message, at) => `  ${at === 0 ? "from" : "  ->"} ${step(message)}`),
      `    -> ${safe(tool)}`,
    ]),
  ];
}

function findingLines(finding: Finding, paint: Paint): string[] {
  const { number, outcome, tool, args, agent, inputs, grounds, suggestions } = finding;
  const verdict = paint(outcome.endsWith("denied") ? "red" : "yellow", outcome);
  const asker = `by ${safe(agent)}${inputs[0] ? ` at #${inputs[0].index + 1}` : ""}`;
  const details = [
    ...grounds.flatMap((ground) => groundLines(ground, tool, paint)),
    ...suggestions.map((suggestion) => `Suggested: ${safe(suggestion)}`),
  ];
  return [
    "",
    `${number}. ${verdict}: ${paint("bold", safe(tool))} ${safe(args, 2 * QUOTE_LENGTH)} ${asker}`,
    ...details.map((line) => `   ${line}`),
  ];
}

/** Each denial with its rule and path, then the grants. */
export function renderText(report: Report, paint: Paint = (_, text) => text): string {
  const lines = [
    `Session ${paint("bold", safe(report.id))}: ${summarize(report)}`,
    ...report.findings.flatMap((finding) => findingLines(finding, paint)),
    ...report.grants.flatMap((grant) => [
      "",
      `Grant to ${paint("bold", safe(grant.delegate))} (depth ${grant.depth}, ${safe(grant.grantId)})`,
      ...describeGrant(grant).map(([label, text]) => `   ${safe(label)}: ${safe(text)}`),
    ]),
  ];
  return `${lines.join("\n")}\n`;
}
