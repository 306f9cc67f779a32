import { existsSync } from "node:fs";
import { parseArgs } from "node:util";
import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { configure } from "forebear";
import { ScriptedModel } from "forebear/testing";

const USAGE = `Options:
  --public                 read the public document instead of the confidential one
  --destination PLACE      "external" (default) or "internal"
  --live                   use a real model, with its key from the environment or .env
  --live-model MODEL       default: LIVE_MODEL, or gpt-4.1-mini. A name that starts with "claude" uses
                           ChatAnthropic and ANTHROPIC_API_KEY, any other ChatOpenAI and OPENAI_API_KEY
  --engine URL             use a remote engine, such as http://127.0.0.1:10089`;

function quit(problem: string): never {
  console.error(`${problem}\n\n${USAGE}`);
  process.exit(2);
}

function readFlags() {
  try {
    return parseArgs({
      options: {
        public: { type: "boolean", default: false },
        destination: { type: "string", default: "external" },
        live: { type: "boolean", default: false },
        "live-model": { type: "string" },
        engine: { type: "string" },
        help: { type: "boolean", default: false },
      },
    }).values;
  } catch (error) {
    return quit((error as Error).message);
  }
}

export const flags = readFlags();
if (flags.help) {
  console.log(USAGE);
  process.exit(0);
}
if (!["external", "internal"].includes(flags.destination))
  quit("--destination must be external or internal.");
if (flags.live && existsSync(".env")) process.loadEnvFile();

const model = flags["live-model"] || process.env.LIVE_MODEL || "gpt-4.1-mini";
const isClaude = model.startsWith("claude");
const keyName = isClaude ? "ANTHROPIC_API_KEY" : "OPENAI_API_KEY";
if (flags.live && !process.env[keyName]) quit(`--live needs ${keyName}, in the environment or in .env.`);

if (flags.engine) {
  const { remoteEngine } = await import("forebear/remote");
  configure({ engine: remoteEngine({ url: flags.engine }) });
}

export const baseURL = isClaude
  ? process.env.ANTHROPIC_BASE_URL || "https://api.anthropic.com"
  : process.env.OPENAI_BASE_URL || "https://api.openai.com/v1";

// This makes a model stream. With `streaming: true`, ChatOpenAI would also download a table to count tokens.
const callbacks = [{ lc_prefer_streaming: true, handleLLMNewToken() {} }];

/** A model that follows `script`, or with --live one that decides for itself. */
export async function chatModel(
  script: ConstructorParameters<typeof ScriptedModel>[0],
): Promise<BaseChatModel> {
  if (!flags.live) return new ScriptedModel(script);
  if (isClaude) {
    const { ChatAnthropic } = await import("@langchain/anthropic");
    return new ChatAnthropic({ model, callbacks, anthropicApiUrl: baseURL });
  }
  const { ChatOpenAI } = await import("@langchain/openai");
  return new ChatOpenAI({ model, callbacks, configuration: { baseURL } });
}
