import type { Decision } from "../engine/decision.js";
import { inScope, type Scope } from "./scope.js";

/** Tells `onDecision`, whose errors change nothing. */
export function notify({ session }: Scope, decision: Decision): void {
  const warn = (error: unknown): void =>
    process.emitWarning(`onDecision failed: ${String(error)}`, { code: "FOREBEAR_ON_DECISION" });
  try {
    // Outside the session: a listener that posts each decision would hear of its own request, without end.
    const result: unknown = inScope(undefined, () => session.options.onDecision?.(decision));
    if (result instanceof Promise) result.catch(warn);
  } catch (error) {
    warn(error);
  }
}
