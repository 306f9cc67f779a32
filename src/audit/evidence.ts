import { InstrumentationError } from "../errors.js";

interface SessionFields {
  sessionId: string;
  tenant: string;
}

interface CallFields extends SessionFields {
  /** The `Decision`'s id, which the three events of one call share. */
  decisionId: string;
  tool: string;
  /** Whom the session runs for. Absent in older records, as are `rules` and `approver`. */
  principal?: string;
  agent?: string;
  grantId?: string;
}

interface GrantFields extends SessionFields {
  grantId: string;
}

export type CloseReason = "task_complete" | "failed" | "cancelled" | "revoked";

/** An event before it is stamped. No field may hold a token, a prompt or the value of an argument. */
export type EvidenceFields =
  | (GrantFields & {
      type: "delegation.created";
      parentGrantId?: string;
      parentRunId: string;
      childRunId: string;
      /** The delegating tool. */
      delegate: string;
      subject: string;
      depth: number;
      policyVersion: string;
    })
  | (GrantFields & {
      type: "delegation.scope";
      tools: readonly string[];
      audience: readonly string[];
      /** The constrained argument paths, without their values. */
      resources: readonly string[];
      maxToolCalls: number;
      maxSpendCents?: number;
      expiresAt: string;
      mayRedelegate: boolean;
    })
  | (CallFields & { type: "tool.proposed" })
  | (CallFields & {
      type: "tool.authorized";
      verdict: "allow" | "deny" | "ask";
      proceed: boolean;
      /** Reason codes only: a reason's message may quote an argument. */
      reasons: readonly string[];
      /** The rules that denied or asked, each as `file:line`. */
      rules?: readonly string[];
      /** Who answered the request for approval. */
      approver?: string;
      policyVersion: string;
    })
  | (CallFields & { type: "tool.executed"; outcome: "success" | "error" | "interrupted"; durationMs: number })
  | (GrantFields & {
      type: "delegation.closed";
      reason: CloseReason;
      /** Both include descendants. */
      toolCalls: number;
      spentCents: number;
    });

/**
 * One step of a call or a grant, as a sink receives it. It holds no token, prompt or value of an argument.
 * `time` is in ISO 8601. `version` is that of this format.
 *
 * @example
 * function logRefusal(event: EvidenceEvent): void {
 *   if (event.type === "tool.authorized" && !event.proceed) console.log(event.tool, event.reasons);
 * }
 */
export type EvidenceEvent = Readonly<{ version: 1; time: string } & EvidenceFields>;

/**
 * Receives each event, and is not awaited. If it throws or rejects, the process gets one warning and the run goes on.
 *
 * @example
 * const sink: EvidenceSink = (event) => console.log(event.time, event.type);
 */
export type EvidenceSink = (event: EvidenceEvent) => unknown;

/** The option `evidence` of `configure` and `session`. */
export type EvidenceOption = EvidenceSink | readonly EvidenceSink[];

/** Validates the option. `owner` names the function that took it. */
export function toSinks(option: EvidenceOption | undefined, owner: string): readonly EvidenceSink[] {
  const sinks: unknown[] = option === undefined ? [] : [option].flat();
  if (sinks.every((sink): sink is EvidenceSink => typeof sink === "function")) return sinks;
  throw new InstrumentationError(
    "invalid_options",
    `${owner}: evidence must be a function or a list of them.`,
  );
}

const TOOL_NAME = /^[\w.:/-]{1,128}$/;
const failedSinks = new WeakSet<EvidenceSink>();

function warnOnce(sink: EvidenceSink, error: unknown): void {
  if (failedSinks.has(sink)) return;
  failedSinks.add(sink);
  process.emitWarning("An evidence sink failed, so events may be missing from it.", {
    code: "FOREBEAR_EVIDENCE_SINK",
    detail: error instanceof Error ? error.message : undefined,
  });
}

/** Never throws and never waits. Sinks share one frozen copy, so none can change a grant or another's view. */
export function emitEvidence(sinks: readonly EvidenceSink[], fields: EvidenceFields): void {
  if (sinks.length === 0) return;
  const stamped: Record<string, unknown> = { version: 1, time: new Date().toISOString() };
  for (const [key, value] of Object.entries(fields)) {
    if (value !== undefined) stamped[key] = Array.isArray(value) ? Object.freeze([...value]) : value;
  }
  // Under a grant, a call of a tool that does not exist is decided too, and its name is whatever the model wrote.
  if ("tool" in fields && fields.grantId && !TOOL_NAME.test(fields.tool)) stamped.tool = "(not a tool name)";
  const event = Object.freeze(stamped) as EvidenceEvent;
  for (const sink of sinks) {
    try {
      const result = sink(event);
      if (result) Promise.resolve(result).catch((error: unknown) => warnOnce(sink, error));
    } catch (error) {
      warnOnce(sink, error);
    }
  }
}
