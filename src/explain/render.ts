import type { SessionRecord } from "../engine/engine.js";
import type { Explanation } from "./explanation.js";
import type { Message } from "./message.js";
import { renderPage } from "./page.js";
import { buildReport, type Finding } from "./report.js";
import { renderText } from "./text.js";

export function render(record: SessionRecord, format: "html" | "text"): string {
  const report = buildReport(record);
  return format === "html" ? renderPage(report) : renderText(report);
}

export function sourceOf({ source }: Finding): Explanation["source"] {
  if (!source) return undefined;
  const { message, value, passage } = source;
  const supplied = value && { path: value.path, value: value.text, author: value.origin?.author };
  return { node: message.id, kind: message.kind, tool: message.tool, ...supplied, passage };
}

export function toExplanations(record: SessionRecord): Explanation[] {
  const { findings, messages } = buildReport(record);
  const requestsFrom = (message: Message | undefined): string[] =>
    message ? [message.id, ...requestsFrom(messages[messages[message.task ?? -1]?.request ?? -1])] : [];
  return findings.map((finding) => ({
    ...finding.decision,
    summary: finding.summary,
    source: sourceOf(finding),
    requests: requestsFrom(finding.inputs[0]),
  }));
}
