import type { SessionRecord } from "../engine/engine.js";
import { parseValid } from "../policy/functors/json-text.js";
import type { ToolRef } from "../policy/graph-view.js";
import { readNotes } from "../policy/node-notes.js";
import { plainJson } from "../lib/json.js";
import type { Recorder } from "./recorder.js";
import { Replay, type Replayed } from "./run.js";

/** A call of a stored session. `inputs` are positions in its list of nodes. */
interface StoredCall extends ToolRef {
  inputs: number[];
  agent: string | undefined;
  /** A result or a decision has given the arguments that were checked. */
  settled: boolean;
  /** It has an answer that is no result, such as an error. */
  failed?: boolean;
}

const lastInput = ({ inputs }: StoredCall): number => Math.max(-1, ...inputs);
const wasMade = ({ settled, failed = false }: StoredCall): boolean => settled || failed;

function inputsOf({ nodes, lists }: SessionRecord, position: number): number[] {
  const inputs: number[] = [];
  for (let cell = lists[nodes[position]?.inputs ?? -1]; cell; cell = lists[cell.previous ?? -1])
    inputs.push(cell.source);
  return inputs.reverse();
}

/**
 * A store keeps no plain allows, so the calls are pieced together from what models asked for, from results and from
 * refusals. The last two have the arguments as they were checked, after a schema's defaults, and they also show calls
 * that no message asked for. The result is keyed by the last node that each call was computed from.
 */
function findCalls(record: SessionRecord): Map<number, StoredCall[]> {
  const calls = new Map<number, StoredCall[]>();
  const add = (call: StoredCall): StoredCall => {
    calls.set(lastInput(call), [...(calls.get(lastInput(call)) ?? []), call]);
    return call;
  };
  const settle = (known: StoredCall): StoredCall => {
    // The message that asks comes first among the inputs. Graph state may follow it.
    const [first = -1] = known.inputs;
    const wasRequested = record.nodes[first]?.content.tools?.some(({ name }) => name === known.name);
    const request = wasRequested ? first : lastInput(known);
    const namesakes = (calls.get(request) ?? []).filter(({ name }) => name === known.name);
    const unsettled = namesakes.filter(({ settled }) => !settled);
    const isSame = (call: StoredCall): boolean => call.arguments === known.arguments;
    const call = unsettled.find(isSame) ?? namesakes.find(isSame) ?? unsettled[0];
    if (!call) return add(known);
    return Object.assign(call, {
      arguments: known.arguments,
      agent: known.agent ?? call.agent,
      settled: true,
    });
  };

  for (const [position, { content }] of record.nodes.entries()) {
    for (const tool of content.tools ?? [])
      add({ ...tool, inputs: [position], agent: content.agent, settled: false });
    const { output } = readNotes(content);
    if (content.derivedFrom) {
      settle({ ...content.derivedFrom, inputs: inputsOf(record, position), agent: undefined, settled: true });
    } else if (output !== undefined) {
      const requested = calls.get(inputsOf(record, position)[0] ?? -1);
      const call = requested?.find((each) => each.name === output && !wasMade(each));
      if (call) call.failed = true;
    }
  }
  const positions = new Map(record.nodes.map(({ id }, position) => [id, position]));
  for (const { tool, args, agent, inputs: ids } of record.decisions.filter(
    (decision) => !isRequest(decision),
  )) {
    const inputs = ids.flatMap((id) => positions.get(id) ?? []);
    // A decision has exactly the inputs that were checked, whereas a result also has what the tool's body read.
    settle({ name: tool, arguments: plainJson(args), inputs, agent, settled: true }).inputs = inputs;
  }
  dropCopies(calls, record);
  const found = [...calls.values()].flat();
  calls.clear();
  for (const call of found) add(call);
  return calls;
}

/**
 * Middleware's copy of a model's message repeats its calls. They count only where the run went on from the copy,
 * and then take the place of the original's.
 */
function dropCopies(calls: Map<number, StoredCall[]>, record: SessionRecord): void {
  const requests = (position: number): boolean => Boolean(record.nodes[position]?.content.tools?.length);
  const isCopy = (position: number): boolean =>
    requests(position) && record.nodes[position]?.content.role === "agent";
  const keepMade = (position: number): unknown =>
    calls.set(position, calls.get(position)?.filter(wasMade) ?? []);
  for (const copy of [...calls.keys()].filter(isCopy)) {
    keepMade(copy);
    if (calls.get(copy)?.length === 0) continue;
    let original = copy;
    while (isCopy(original)) original = Math.max(-1, ...inputsOf(record, original).filter(requests));
    keepMade(original);
  }
}

/** An HTTP request's body and headers are not stored, so it cannot be checked again. */
function isRequest({ tool, args }: SessionRecord["decisions"][number]): boolean {
  return tool === "fetch" && typeof args === "object" && args !== null && "method" in args && "url" in args;
}

/** Rebuilds the stored graph node by node, so that no check sees what came after it. */
export async function replayStored(recorder: Recorder, record: SessionRecord): Promise<Replayed> {
  const replay = new Replay(recorder);
  const calls = findCalls(record);
  const ids: string[] = [];
  const idsOf = (positions: number[]): string[] => positions.map((position) => ids[position] as string);
  const checkCalls = async (after: number): Promise<void> => {
    for (const call of calls.get(after) ?? []) {
      if (parseValid(call.arguments) === undefined) replay.result.malformedCalls++;
      else await replay.check(call, idsOf(call.inputs), call.agent);
    }
  };
  await checkCalls(-1);
  for (const [position, { content }] of record.nodes.entries()) {
    ids.push(await replay.add(content, idsOf(inputsOf(record, position))));
    await checkCalls(position);
  }
  return replay.result;
}
