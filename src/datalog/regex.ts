import { createRequire } from "node:module";
import { type Context, createContext, Script } from "node:vm";
import type * as Re2 from "re2js";
import type { Parsed } from "./host.js";
import { asBytes, translatePattern } from "./regex-dialect.js";
import { messageOf } from "./source.js";
import { Unreadable } from "./values.js";

const MAX_PATTERN_LENGTH = 20_000;
const BACKTRACKING_TIMEOUT_MS = 500;
const LINEAR_TIMEOUT_MS = 2_000;
/** Linear time is the size of the pattern times that of the text, which can still be long. */
const MAX_UNWATCHED_STEPS = 2_000_000;

let re2: typeof Re2 | undefined;

function loadRe2(): typeof Re2 {
  // A bundler supplies the module for a plain `require`. The global one of `node -e` would look elsewhere.
  const isBundled = typeof require === "function" && require !== globalThis.require;
  return (re2 ??= (isBundled ? require("re2js") : createRequire(import.meta.url)("re2js")) as typeof Re2);
}

let watchdog: { script: Script; context: Context } | undefined;

/**
 * `vm` is here for its timeout alone: the script is fixed, and the pattern and the text reach it as values. A test
 * that had the processor for little of its time is tried again, so that a busy host changes no answer.
 */
function withTimeout(test: () => boolean, timeout: number): boolean {
  watchdog ??= { script: new Script("test()"), context: createContext({}) };
  const { script, context } = watchdog;
  const before = process.cpuUsage();
  for (let allowed = timeout; ; allowed *= 2) {
    context.test = test;
    try {
      return script.runInContext(context, { timeout: allowed }) === true;
    } catch (cause) {
      const isTimeout = (cause as NodeJS.ErrnoException).code === "ERR_SCRIPT_EXECUTION_TIMEOUT";
      const { user, system } = process.cpuUsage(before);
      if (isTimeout && (user + system) / 1000 < 0.8 * timeout) continue;
      throw new Unreadable("takes a regular expression too long", { cause });
    } finally {
      context.test = undefined;
    }
  }
}

function linearMatcher(pattern: string, method: "test" | "testExact"): Matcher {
  const { RE2JS } = loadRe2();
  const compiled = RE2JS.compile(pattern);
  const size = compiled.programSize();
  return (text) => {
    if (size * text.length <= MAX_UNWATCHED_STEPS) return compiled[method](text);
    // An interrupted matcher may be left in any state, so this one is used once.
    return withTimeout(() => RE2JS.compile(pattern)[method](text), LINEAR_TIMEOUT_MS);
  };
}

function backtrackingMatcher(pattern: string, extent: "whole" | "anywhere"): Matcher {
  const bare = new RegExp(pattern);
  const native = extent === "whole" ? new RegExp(`^(?:${bare.source})$`) : bare;
  return (text) => withTimeout(() => native.test(text), BACKTRACKING_TIMEOUT_MS);
}

export type Matcher = (text: string) => boolean;

/** Throws if the pattern is invalid. */
export function compileRegex(pattern: string, extent: "whole" | "anywhere"): Matcher {
  try {
    if (pattern.length > MAX_PATTERN_LENGTH)
      throw new Error(`it is longer than ${MAX_PATTERN_LENGTH} characters`);
    const { source, backtracks, extension } = translatePattern(pattern);
    const matcher = backtracks
      ? backtrackingMatcher(source, extent)
      : linearMatcher(source, extent === "whole" ? "testExact" : "test");
    return extension ? matcher : (text) => matcher(asBytes(text));
  } catch (cause) {
    throw new Error(`Invalid regular expression: ${messageOf(cause)}`, { cause });
  }
}

/** The first argument of `match`. */
export const PATTERN: Parsed<Matcher> = { parse: (pattern) => compileRegex(pattern, "whole") };
