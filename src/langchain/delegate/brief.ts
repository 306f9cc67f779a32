import type { DeniedCall } from "../../grants/grant.js";
import type { JsonSchema } from "../../grants/json-schema.js";
import { DENIED_KEY } from "./findings.js";

/** The child's one input message. `format` is the schema to answer in, for a child that has none of its own. */
export function briefText(task: unknown, shown: unknown, format: JsonSchema | undefined): string {
  const parts = [task, shown].map((part) => (typeof part === "string" ? part : JSON.stringify(part)));
  if (format)
    parts.push(`Answer with one JSON object that fits this JSON Schema:\n${JSON.stringify(format)}`);
  return parts.filter(Boolean).join("\n\n");
}

/** Only registered names and fixed codes: a denial's message could quote what the child's model wrote. */
export function withDenials(text: string, delegate: string, denied: readonly DeniedCall[]): string {
  if (denied.length === 0) return text;
  const calls = denied.map(({ tool = "an unknown tool", code }) => `${tool} (${code})`);
  return `${text}\n\nForebear denied calls inside ${delegate}: ${calls.join(", ")}`.trimStart();
}

/** What the parent's model reads. */
export function reportText(answer: string | object, delegate: string, denied: readonly DeniedCall[]): string {
  if (typeof answer === "string") return withDenials(answer, delegate, denied);
  return JSON.stringify(denied.length > 0 ? { ...answer, [DENIED_KEY]: denied } : answer);
}
