import type { BrokenLimit } from "./grants.js";
import type { Message } from "./message.js";
import type { Source } from "./source.js";
import { objectionTo, type Value } from "./values.js";

const MAX_QUOTED = 80;

/** Each completes a sentence that begins with the tool's name. */
const PREDICATES = {
  denied: "was denied",
  "would be denied": "would be denied",
  "needs approval": "needs approval",
  "would need approval": "would need approval",
  approved: "was approved",
  "not approved": "was rejected",
  "started, outcome unknown": "was approved and started, and its outcome is unknown",
  "not repeated": "was not repeated, because it had already started under its approval",
} as const;

export type Outcome = keyof typeof PREDICATES;

interface Subject {
  tool: string;
  outcome: Outcome;
  source: Source | undefined;
  limit: BrokenLimit | undefined;
  grounds: readonly { message: string }[];
  answeredBy: string | undefined;
}

function quoted({ path, text }: Value): string {
  const line = text.replace(/\s+/g, " ");
  const shown = line.length > MAX_QUOTED ? `${line.slice(0, MAX_QUOTED).toWellFormed()}…` : line;
  return `its ${path && `\`${path}\` `}value “${shown}”`;
}

function nameOf({ kind, tool, label, index }: Message): string {
  const names: Partial<Record<Message["kind"], string>> = {
    user: "the user",
    system: "the system prompt",
    result: `the result of ${tool}`,
    error: `a reply of ${tool}`,
    start: `what ${tool} was fetching`,
    unattributed: "text of unknown origin",
    declared: label === "attachment" ? "an attachment" : label,
    model: "the model",
  };
  return `${names[kind] ?? label} (message ${index + 1})`;
}

/** One sentence: what was refused, which value, and who wrote it. */
export function summarizeFinding(finding: Subject, refused: readonly Value[]): string {
  const { tool, outcome, source, limit, grounds, answeredBy } = finding;
  const by = limit
    ? " by its grant"
    : answeredBy !== undefined && outcome.endsWith("approved")
      ? ` by ${answeredBy}`
      : "";
  const what = `${tool} ${PREDICATES[outcome]}${by}`;
  if (outcome === "not repeated" || outcome === "started, outcome unknown") return `${what}.`;
  const [value] = refused;
  if (source?.value && (!value || refused.includes(source.value))) {
    const { author = "app" } = source.value.origin ?? {};
    const writer = author === "app" || author === "user" ? "" : `${author}, in `;
    return `${what}: ${quoted(source.value)} came from ${writer}${nameOf(source.message)}${objectionTo(source.value.origin)}.`;
  }
  const after = source ? ` after reading ${nameOf(source.message)}` : "";
  if (value) return `${what}: the model wrote ${quoted(value)} by itself${after}.`;
  if (source) return `${what}: the agent asked for it${after}.`;
  return `${what}: ${grounds[0]?.message.replace(/\.$/, "") ?? "no allow rule matched"}.`;
}
