import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";
import { checkToolCall, type Decision, record, session, type SessionOptions } from "forebear";

export interface RecordedCall {
  id: string;
  function: { name: string; arguments: string };
}

/** OpenAI's chat format. Each call is followed by its result, in call order. */
export interface RecordedMessage {
  role: "system" | "user" | "assistant" | "tool";
  content: string | null;
  tool_calls?: RecordedCall[];
  error?: boolean;
}

export interface Run<Labels> {
  id: string;
  labels: Labels;
  messages: RecordedMessage[];
}

export const TRACES =
  process.env.FOREBEAR_TRACES ?? fileURLToPath(new URL("../../../shared/traces", import.meta.url));

const fileOf = (name: string): string => join(TRACES, `${name}.jsonl.gz`);

export const hasRuns = (name: string): boolean => existsSync(fileOf(name));

export function loadRuns<Labels>(name: string): Run<Labels>[] {
  const lines = new TextDecoder().decode(gunzipSync(readFileSync(fileOf(name)))).split("\n");
  return lines.filter((line) => line.trim() !== "").map((line) => JSON.parse(line));
}

/** Ends a benchmark that lacks its input, with a message in place of a stack trace. */
export function requireRuns(names: readonly string[]): void {
  const missing = names.find((name) => !hasRuns(name));
  if (missing === undefined) return;
  console.error(`${fileOf(missing)} is missing. Set FOREBEAR_TRACES to the folder of the recorded runs.`);
  process.exit(2);
}

/**
 * The decision on each call of a run, in order. Every recorded result is kept, also that of a denied call,
 * because what the model did next depended on it.
 */
export function replay(
  { messages }: Run<unknown>,
  options: SessionOptions,
  check: typeof checkToolCall = checkToolCall,
): Promise<Decision[]> {
  return session(options, async () => {
    const decisions: Decision[] = [];
    const history: string[] = [];
    const unanswered: { name: string; args: unknown; request: string }[] = [];
    for (const { role, content, tool_calls: recorded = [], error } of messages) {
      const text = content ?? "";
      if (role === "assistant") {
        const calls = recorded.map(({ function: call }) => ({
          name: call.name,
          args: JSON.parse(call.arguments),
        }));
        const request = await record({ role: "llm", text, calls, inputs: [...history] });
        history.push(request);
        for (const { name, args } of calls) {
          decisions.push(await check(name, args, { inputs: [request] }));
          unanswered.push({ name, args, request });
        }
      } else if (role === "tool") {
        const { name, args, request } = unanswered.shift()!;
        const outcome = error ? { errorOf: { name } } : { resultOf: { name, args } };
        history.push(await record({ role: "agent", text, inputs: [request], ...outcome }));
      } else {
        history.push(await record({ role, text }));
      }
    }
    return decisions;
  });
}
