// The floor under the guard's cost: only the work that marks and the invariants demand, done in the shortest way. It
// has no graph, policy, decision or validation, and follows no state, so no real guard can be this cheap.
import { AsyncLocalStorage } from "node:async_hooks";
import { hash, randomUUID } from "node:crypto";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import type { AIMessage, BaseMessage, ToolMessage } from "@langchain/core/messages";
import { StructuredTool } from "@langchain/core/tools";
import Sqlite from "better-sqlite3";

export interface Duties {
  /** Each record is committed here before the run goes on. */
  file?: string;
  /** Values are traced, so each text is indexed, and each call's link is parsed. */
  traces: boolean;
}

interface Entry {
  /** What a model is sent in the message's place. */
  unmarked: BaseMessage;
  /** The message's leaves when it was recorded, to notice an edit. */
  leaves: unknown[];
  json: string;
  index: Int32Array | undefined;
}

export interface FloorSession {
  traces: boolean;
  entries: Entry[];
  lastNode: string;
  commit: ((json: string) => void) | undefined;
}

export function floorSession({ file, traces }: Duties): FloorSession {
  const database = file === undefined ? undefined : new Sqlite(file);
  database?.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
  database?.exec("CREATE TABLE IF NOT EXISTS log (entry TEXT)");
  const insert = database?.prepare("INSERT INTO log VALUES (?)");
  return { traces, entries: [], lastNode: "", commit: insert && ((json) => insert.run(json)) };
}

const scopes = new AsyncLocalStorage<{ session: FloorSession }>();

export const inFloor = <T>(session: FloorSession, body: () => T): T => scopes.run({ session }, body);

const attachmentOf = ({ content }: BaseMessage): string | Uint8Array | undefined =>
  typeof content === "string" ? undefined : (content[1]?.data as string | Uint8Array | undefined);

function leavesOf(message: BaseMessage): unknown[] {
  const { content, id, name, tool_call_id } = message as ToolMessage;
  const call = (message as AIMessage).tool_calls?.[0];
  const text = typeof content === "string" ? content : content[0]?.text;
  return [text, id, name, tool_call_id, call?.id, call?.name, call?.args.url, call?.args.to, call?.args.body];
}

/** One bit for each word: less than an index needs. */
function indexOf(text: string): Int32Array {
  const cells = new Int32Array(1024);
  for (let at = 0, word = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code > 47) word = Math.imul(word ^ code, 0x01000193);
    else [cells[word >>> 22], word] = [cells[word >>> 22]! | (1 << word), 0];
  }
  return cells;
}

/** A node's id holds three hashes: of its origin, of its content, and of that with its inputs. */
function record(session: FloorSession, message: BaseMessage): void {
  message.id ??= randomUUID();
  if (message.type === "ai") message.name = "model";
  const leaves = leavesOf(message);
  const [text, data] = [String(leaves[0]), attachmentOf(message)];
  const json = JSON.stringify([message.type, leaves, data && hash("sha256", data)]);
  const origin = randomUUID();
  const version = hash("sha256", hash("sha256", text + json) + session.lastNode);
  const node = (session.lastNode = `sasy:mv1:${hash("sha256", origin)}:${version}`);
  session.commit?.(json);
  const unmarked: BaseMessage = Object.assign(Object.create(Object.getPrototypeOf(message)), message);
  const { tool_call_id: answers, name } = message as ToolMessage;
  const tool = answers === undefined ? undefined : { name, arguments: "{}" };
  message.response_metadata = { sasy: { version: 1, node, origin, tool } };
  Object.assign(message.lc_kwargs, { id: message.id, response_metadata: message.response_metadata });
  if (data instanceof Uint8Array) leaves.push(Buffer.from(data));
  session.entries.push({ unmarked, leaves, json, index: session.traces ? indexOf(text) : undefined });
}

/** What the model is sent. Without `wrapModelCall` only a message's text and bytes can have been edited. */
function unmark(session: FloorSession, message: BaseMessage, position: number, whole: boolean): BaseMessage {
  if (position === session.entries.length) record(session, message);
  const { leaves, unmarked } = session.entries[position]!;
  const data = attachmentOf(message);
  const isSame =
    whole || data
      ? leavesOf(message).every((leaf, at) => leaf === leaves[at])
      : typeof message.content !== "string" || message.content === leaves[0];
  if (!isSame || (data instanceof Uint8Array && !(leaves.at(-1) as Buffer).equals(data)))
    throw new Error("A message was edited.");
  return unmarked;
}

/** Call it once. `mayEdit` says whether the agent has middleware that can edit any message. */
export function installFloor(mayEdit: () => boolean): void {
  // oxlint-disable-next-line typescript/unbound-method -- each is called with an explicit receiver
  const [generate, call] = [BaseChatModel.prototype.generate, StructuredTool.prototype.call];
  BaseChatModel.prototype.generate = async function (this: BaseChatModel, [prompt], ...rest) {
    const { session } = scopes.getStore()!;
    const whole = mayEdit();
    const sent = (prompt as BaseMessage[]).map((message, at) =>
      at === 0 ? message : unmark(session, message, at - 1, whole),
    );
    const result = await inFloor(session, () => generate.call(this, [sent], ...rest));
    record(session, (result.generations[0]![0] as unknown as { message: BaseMessage }).message);
    return result;
  };
  StructuredTool.prototype.call = async function (this: StructuredTool, args: { url?: string }, ...rest) {
    const { session } = scopes.getStore()!;
    // The body gets the very arguments that were checked.
    const checked = JSON.parse(JSON.stringify(args));
    if (session.traces) URL.parse(checked.url ?? checked.body);
    const result = await inFloor(session, () => call.call(this, checked, ...rest));
    record(session, result as BaseMessage);
    return result;
  } as typeof call;
}
