import { Command } from "@langchain/langgraph";
import type { Run } from "../hooks/run.js";
import type { Draws } from "./task-counters.js";
import { isCommand } from "../codec/updates.js";

/** A tool call that was started in a graph node before the node paused. */
export interface SavedCall {
  key: string;
  /** The arguments as they were given, and as they were checked. */
  given: string;
  json: string;
  /** It is saved even if the pause is the app's own: it was approved, or is one of a ToolNode's. */
  once: boolean;
  /** Absent if the call is what paused. */
  ending?: {
    returned?: unknown;
    thrown?: { name: string; message: string };
    /** What the body had read. */
    inputs: string[];
    approvedBy?: string | undefined;
    /** Of the LangGraph task that it ran in. */
    taskId: string | undefined;
    draws: Draws | undefined;
  };
}

/** Stored in the ledger at `finished/<task id>`. `data` is the checkpointer's encoding of the calls, in base64. */
interface Entry {
  version: 1;
  type: string;
  data: string;
}

function mapReturned(calls: readonly SavedCall[], change: (returned: unknown) => unknown): SavedCall[] {
  return calls.map((call) =>
    call.ending ? { ...call, ending: { ...call.ending, returned: change(call.ending.returned) } } : call,
  );
}

export async function saveCalls(
  { session, loop }: Run,
  taskId: string,
  calls: readonly SavedCall[],
): Promise<void> {
  const { ledger } = session;
  const { checkpointer } = loop;
  if (!ledger || !checkpointer) return;
  await session.failClosed(async () => {
    // A Command's own JSON form leaves out the graph that it is for.
    const plain = mapReturned(calls, (returned) => (isCommand(returned) ? { ...returned } : returned));
    const [type, bytes] = await checkpointer.serde.dumpsTyped(plain);
    const entry: Entry = { version: 1, type, data: Buffer.from(bytes).toString("base64") };
    await ledger.put(session.key, `finished/${taskId}`, JSON.stringify(entry));
  });
}

export function loadCalls({ session, loop }: Run, taskId: string): Promise<SavedCall[]> {
  return session.failClosed(async () => {
    const [entry] = (await session.ledger?.read(session.key, [`finished/${taskId}`])) ?? [];
    if (entry === undefined) return [];
    const { type, data }: Entry = JSON.parse(entry);
    const calls = (await loop.checkpointer?.serde.loadsTyped(
      type,
      Buffer.from(data, "base64"),
    )) as SavedCall[];
    return mapReturned(calls, (returned) =>
      isCommand(returned) ? new Command(returned as never) : returned,
    );
  });
}
