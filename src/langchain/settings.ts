import type { RunnableConfig } from "@langchain/core/runnables";
import type { SessionOptions } from "../session/options.js";

/**
 * What `instrument` sets for the whole process.
 *
 * @example
 * const options: InstrumentOptions = { requireSession: true, customGraphs: true, providerTools: ["web_search"] };
 */
export interface InstrumentOptions {
  /** Refuse any tool call outside a session. */
  requireSession?: boolean;
  /** The session of each run that starts outside `session()`. */
  session?: SessionOptions | ((config: RunnableConfig) => SessionOptions | Promise<SessionOptions>);
  /** Guard foreign ToolNodes and hand-written nodes instead of refusing them. */
  customGraphs?: boolean;
  /** Check `fetch` requests too. */
  http?: boolean;
  /**
   * Provider-side tools that models may use, by type or name, such as "web_search". They run unchecked, and
   * the answers of a model that has one are unattributed.
   */
  providerTools?: readonly string[];
  /** `false` leaves LangChain alone, for an app with an adapter of its own. */
  langchain?: false;
}

/** Every option that `instrument` has been given. */
export const settings: InstrumentOptions = {};
