import { safe } from "../../lib/terminal-text.js";
import { invalidOption } from "./validation.js";

const LEVELS = ["debug", "info", "warn", "error", "silent"] as const;

/**
 * From "debug", which has an entry for each call, to "error".
 *
 * @example
 * const logLevel: LogLevel = "warn";
 */
export type LogLevel = Exclude<(typeof LEVELS)[number], "silent">;

/**
 * One event of a server: `listening`, `exposed`, `not_allowed`, `call_failed`, `stopping`, `stopped`, or at the
 * level "debug" each `call`. Entries name callers, sessions and tools. They never hold messages, arguments or
 * credentials.
 *
 * @example
 * const log = ({ level, event, ...fields }: LogEntry) => logger[level](fields, event);
 */
export interface LogEntry {
  time: string;
  level: LogLevel;
  event: string;
  [field: string]: unknown;
}

export interface Log {
  /** Whether each call is logged. */
  readonly debugging: boolean;
  write(level: LogLevel, event: string, fields?: Record<string, unknown>): void;
}

const LONGEST_FIELD = 500;

/** JSON leaves alone some characters that a terminal obeys or hides. `safe` spells them as JSON's own escapes. */
const writeLine = (entry: LogEntry): void => console.log(safe(JSON.stringify(entry)));

export function createLog(least: LogLevel | "silent" = "info", sink = writeLine): Log {
  const threshold = LEVELS.indexOf(least);
  if (threshold < 0) throw invalidOption(`The log level must be one of ${LEVELS.join(", ")}.`);
  return {
    debugging: least === "debug",
    write(level, event, fields = {}) {
      if (LEVELS.indexOf(level) < threshold) return;
      const entry: LogEntry = { time: new Date().toISOString(), level, event };
      for (const [name, value] of Object.entries(fields)) {
        if (value !== undefined)
          entry[name] = typeof value === "string" ? value.slice(0, LONGEST_FIELD) : value;
      }
      try {
        sink(entry);
      } catch (error) {
        process.emitWarning(`The server's log function threw: ${String(error)}`, "ForebearWarning");
      }
    },
  };
}
