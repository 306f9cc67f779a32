import type { Decision } from "../engine/decision.js";
import { ForebearError } from "../errors.js";
import type { Reason } from "../policy/types.js";
import type { SessionTrace } from "../provenance/trace.js";

const tidy = (texts: readonly string[]): string =>
  [...new Set(texts.map((text) => text.trim()).filter(Boolean))].join("; ");

const HISTORY_ADVICE = {
  none: 'The app should keep marks, or open the session with history: "match" or "adopt"',
  match:
    'history: "match" found nothing with that content, so it was changed or is from another session. ' +
    'history: "adopt" takes such messages at their word',
  adopt: 'history: "adopt" takes only messages that say where their text is from',
};

/** Names the messages that are among the causes of `reasons` because they came without a mark that holds. */
export function lostMarkAdvice({ lostMarks, history }: SessionTrace, reasons: readonly Reason[]): string[] {
  if (lostMarks.size === 0) return [];
  const causes = reasons.flatMap(({ causes = [] }) => causes);
  const lost = [...new Set(causes.flatMap(({ node }) => lostMarks.get(node) ?? []))];
  if (lost.length === 0) return [];
  const named = lost.length > 3 ? [...lost.slice(0, 3), "and more"] : lost;
  return [`In the history, ${named.join(", ")}. ${HISTORY_ADVICE[history ?? "none"]}`];
}

/**
 * What to tell a model in place of a refused call's result. Rule locations and causes stay out of it.
 *
 * @example
 * const content = decision.proceed ? await run(call) : denialText(decision);
 */
export function denialText({ tool, reasons, suggestions }: Decision): string {
  // A model that reads "denied" would report that nothing was done.
  const used = reasons.find(({ code }) => code === "approval_used");
  if (used) return `Forebear did not repeat ${tool}: ${used.message}`;
  const why = tidy(reasons.map((reason) => reason.message)) || "no allow rule matched";
  const advice = tidy(suggestions);
  return `Forebear denied ${tool}: ${why}${advice && ` Suggested: ${advice}`}`;
}

/**
 * A decision as a client may see it, without the graph's nodes or the policy's files. A denied call's tool message
 * has it as `artifact.forebear`.
 */
interface ShownDenial extends Omit<Decision, "inputs" | "reasons"> {
  reasons: Pick<Reason, "code" | "message">[];
}

export function shownDenial({ inputs: _inputs, reasons, ...rest }: Decision): ShownDenial {
  return { ...rest, reasons: reasons.map(({ code, message }) => ({ code, message })) };
}

/**
 * Thrown when code invokes a tool with plain arguments and is denied, since a returned denial could pass for
 * a result. It does not stop the run. If it escapes a tool body, the model gets it as that tool's error.
 *
 * @example
 * if (error instanceof DeniedError) console.log(error.decision.reasons);
 */
export class DeniedError extends ForebearError<"denied"> {
  protected static override readonly kind = "DeniedError";
  override readonly name = "DeniedError";
  readonly decision: Decision;

  constructor(decision: Decision) {
    super("denied", denialText(decision));
    this.decision = decision;
  }
}
