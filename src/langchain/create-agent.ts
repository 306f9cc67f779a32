import { createAgent as createLangChainAgent } from "langchain";
import { invalidOption } from "../lib/option-rules.js";
import { sessionOnly } from "./hooks/agents.js";
import { installHooks } from "./hooks/install.js";
import { settings } from "./settings.js";

function createGuardedAgent(options: Parameters<typeof createLangChainAgent>[0]): unknown {
  if (settings.langchain === false)
    throw invalidOption("createAgent", "it cannot be used with instrument({ langchain: false })");
  installHooks();
  const own = { ...options };
  sessionOnly.add(own as object);
  return createLangChainAgent(own);
}

/**
 * LangChain's `createAgent`, for agents that must never run unguarded: they throw outside a session.
 *
 * @example
 * const agent = createAgent({ model, tools: [readInbox, sendEmail] });
 */
export const createAgent = createGuardedAgent as typeof createLangChainAgent;
