import type { Decision } from "../engine/decision.js";
import { ForebearError } from "../errors.js";

const tidy = (texts: readonly string[]): string =>
  [...new Set(texts.map((text) => text.trim()).filter(Boolean))].join("; ");

/** What a model is told. Rule locations and causes stay out of it. */
export function denialText({ tool, reasons, suggestions }: Decision): string {
  // A model that reads "denied" would report that nothing was done.
  const used = reasons.find(({ code }) => code === "approval_used");
  if (used) return `Forebear did not repeat ${tool}: ${used.message}`;
  const why = tidy(reasons.map((reason) => reason.message)) || "no allow rule matched";
  const advice = tidy(suggestions);
  return `Forebear denied ${tool}: ${why}${advice && ` Suggested: ${advice}`}`;
}

/**
 * Thrown when code invokes a tool with plain arguments and is denied, since a returned denial could pass for
 * a result. It does not stop the run. If it escapes a tool body, the model gets it as that tool's error.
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
