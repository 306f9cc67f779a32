import type { Session } from "../session/active-session.js";
import { fallBack } from "../session/observe.js";
import { runInSession } from "../session/open.js";
import type { SessionOptions } from "../session/options.js";
import { currentScope, type Scope } from "../session/scope.js";
import { guardLangChain, loaded } from "./adapter.js";
import { settings } from "./settings.js";

/**
 * Runs `body` with every tool call checked against `options.policy`, and gives what it returns. A stream or async
 * iterator that it returns stays in the session until it ends.
 *
 * @example
 * const result = await session({ policy, strict: true }, () => agent.invoke({ messages }));
 */
export async function session<T>(options: SessionOptions, body: (s: Session) => T | Promise<T>): Promise<T> {
  if (settings.langchain === false) return runInSession(options, body);
  try {
    guardLangChain();
  } catch (error) {
    if (options?.mode !== "observe") throw error;
    return runInSession(options, (s) => fallBack(currentScope() as Scope, error, () => body(s)));
  }
  const { adapter } = loaded;
  const isWrapped = adapter && typeof body === "function";
  return runInSession(options, isWrapped ? (s) => adapter.around(() => body(s)) : body);
}
