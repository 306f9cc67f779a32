import type { Session } from "../session/active-session.js";
import { guardFetch } from "../egress/fetch.js";
import { runInSession } from "../session/open.js";
import {
  checkOptions,
  invalidOption,
  isBoolean,
  isFunction,
  isName,
  isObject,
  listOf,
  oneOf,
} from "../lib/option-rules.js";
import { checkSessionOptions, type SessionOptions } from "../session/options.js";
import { withDatabaseStores } from "./hooks/database-stores.js";
import { installHooks, isInstalled } from "./hooks/install.js";
import { type InstrumentOptions, settings } from "./settings.js";

const FLAG = [isBoolean, "true or false"] as const;

/**
 * Guards LangChain's agents in every session, also those that are already built. A later call changes only
 * the options that it names. Throws if the installed LangChain lacks something that the guard relies on.
 */
export function instrument(options: InstrumentOptions = {}): void {
  checkOptions("instrument", options, {
    requireSession: FLAG,
    session: [
      (value) => isObject(value) || isFunction(value),
      "session options, or a function that gives them",
    ],
    customGraphs: FLAG,
    http: FLAG,
    providerTools: [listOf(isName), 'a list of names, such as ["web_search"]'],
    langchain: [oneOf(false), "false, or left out"],
  });
  if (typeof options.session === "object") checkSessionOptions(options.session);
  if (options.langchain === false && isInstalled()) {
    throw invalidOption(
      "instrument",
      "LangChain is already guarded; langchain: false must come before any session",
    );
  }
  if (options.http === false && settings.http)
    throw invalidOption("instrument", "http checks cannot be turned off again");
  const langchain = options.langchain ?? settings.langchain;
  if (langchain === false && (options.requireSession ?? options.session)) {
    throw invalidOption("instrument", "requireSession and session have no effect with langchain: false");
  }
  if (langchain !== false) installHooks();
  if (options.http) guardFetch();
  Object.assign(settings, options, { langchain });
}

/**
 * Runs `body` with every tool call checked against `options.policy`. A stream or async iterator that it returns
 * stays in the session until it ends.
 */
export async function session<T>(options: SessionOptions, body: (s: Session) => T | Promise<T>): Promise<T> {
  if (settings.langchain === false) return runInSession(options, body);
  installHooks();
  return runInSession(options, typeof body === "function" ? (s) => withDatabaseStores(() => body(s)) : body);
}
