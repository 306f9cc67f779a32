import { createAgent as createLangChainAgent } from "langchain";
import { invalidOption } from "../session/option-rules.js";
import { sessionOnly } from "./internals/agents.js";
import { installHooks } from "./internals/install.js";
import { settings } from "./settings.js";

function createGuardedAgent(options: Parameters<typeof createLangChainAgent>[0]): unknown {
  if (settings.langchain === false)
    throw invalidOption("createAgent", "it cannot be used with instrument({ langchain: false })");
  installHooks();
  const own = { ...options };
  sessionOnly.add(own as object);
  return createLangChainAgent(own);
}

/** LangChain's `createAgent`, for agents that must never run unguarded: they throw outside a session. */
export const createAgent = createGuardedAgent as typeof createLangChainAgent;
