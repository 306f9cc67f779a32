import { guardFetch } from "../egress/fetch.js";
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
import { checkSessionOptions } from "../session/options.js";
import { guardLangChain, loaded } from "./adapter.js";
import { type InstrumentOptions, settings } from "./settings.js";

const FLAG = [isBoolean, "true or false"] as const;

/**
 * Guards LangChain's agents in every session, also those that are already built. A later call changes only
 * the options that it names. Throws if the installed LangChain lacks something that the guard relies on.
 *
 * @example
 * instrument({ session: (config) => ({ id: config.configurable?.thread_id, policy, strict: true }) });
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
  if (options.langchain === false && loaded.adapter?.isInstalled()) {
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
  const hooked = Object.keys(options).find((name) => name !== "http" && name !== "langchain");
  if (hooked && !loaded.adapter)
    throw invalidOption("instrument", `for ${hooked}, import it from "forebear"`);
  if (langchain !== false) guardLangChain();
  if (options.http) guardFetch();
  Object.assign(settings, options, { langchain });
}
