import { existsSync } from "node:fs";
import { parseArgs } from "node:util";
import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { configure, instrument, type SessionOptions } from "forebear";
import { ScriptedModel } from "forebear/testing";

const USAGE = `Options:
  --public                 read the public document instead of the confidential one
  --destination PLACE      "external" (default) or "internal"
  --live                   use ChatOpenAI, with OPENAI_API_KEY from the environment or .env
  --live-model MODEL       default: LIVE_MODEL, or gpt-4.1-mini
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
if (flags.live && !process.env.OPENAI_API_KEY)
  quit("--live needs OPENAI_API_KEY, in the environment or in .env.");

instrument({ http: flags.live });
if (flags.engine) {
  const { remoteEngine } = await import("forebear/remote");
  configure({ engine: remoteEngine({ url: flags.engine }) });
}

const baseURL = process.env.OPENAI_BASE_URL || "https://api.openai.com/v1";

/** The facts that let a live model reach its provider. */
export const facts: SessionOptions["facts"] = flags.live ? [["model_host", new URL(baseURL).hostname]] : [];

/** A model that follows `script`, or with --live one that decides for itself. */
export async function chatModel(
  script: ConstructorParameters<typeof ScriptedModel>[0],
): Promise<BaseChatModel> {
  if (!flags.live) return new ScriptedModel(script);
  const { ChatOpenAI } = await import("@langchain/openai");
  const model = flags["live-model"] || process.env.LIVE_MODEL || "gpt-4.1-mini";
  return new ChatOpenAI({ model, configuration: { baseURL } });
}
