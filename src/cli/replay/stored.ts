import type { SessionRecord } from "../../engine/engine.js";
import { parseValid } from "../../policy/functors/json-text.js";
import type { ToolRef } from "../../policy/graph-view.js";
import { plainJson } from "../../session/json.js";
import type { Recorder } from "../support/recorder.js";
import { Replay, type Replayed } from "./run.js";

/** A call of a stored session. `inputs` are positions in its list of nodes. */
interface StoredCall extends ToolRef {
  inputs: number[];
  agent: string | undefined;
  /** A result or a decision has given the arguments that were checked. */
  settled: boolean;
}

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
  const add = (call: StoredCall): void => {
    const last = Math.max(-1, ...call.inputs);
    calls.set(last, [...(calls.get(last) ?? []), call]);
  };
  const settle = (known: StoredCall, request: number): void => {
    const namesakes = (calls.get(request) ?? []).filter(({ name }) => name === known.name);
    const unsettled = namesakes.filter(({ settled }) => !settled);
    const isSame = (call: StoredCall): boolean => call.arguments === known.arguments;
    const call = unsettled.find(isSame) ?? namesakes.find(isSame) ?? unsettled[0];
    if (call)
      Object.assign(call, { arguments: known.arguments, agent: known.agent ?? call.agent, settled: true });
    else add(known);
  };

  for (const [position, { content }] of record.nodes.entries()) {
    for (const tool of content.tools ?? [])
      add({ ...tool, inputs: [position], agent: content.agent, settled: false });
    if (!content.derivedFrom) continue;
    const inputs = inputsOf(record, position);
    const request = inputs[0] ?? -1;
    const wasRequested = record.nodes[request]?.content.tools?.some(
      ({ name }) => name === content.derivedFrom?.name,
    );
    settle(
      { ...content.derivedFrom, inputs, agent: undefined, settled: true },
      wasRequested ? request : Math.max(-1, ...inputs),
    );
  }
  const positions = new Map(record.nodes.map(({ id }, position) => [id, position]));
  for (const { tool, args, agent, inputs: ids } of record.decisions.filter(
    (decision) => !isRequest(decision),
  )) {
    const inputs = ids.flatMap((id) => positions.get(id) ?? []);
    settle({ name: tool, arguments: plainJson(args), inputs, agent, settled: true }, Math.max(-1, ...inputs));
  }
  return calls;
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
    for (const { name, arguments: args, inputs, agent } of calls.get(after) ?? []) {
      if (parseValid(args) === undefined) replay.result.malformedCalls++;
      else await replay.check({ kind: "tool", name, args }, idsOf(inputs), agent);
    }
  };
  await checkCalls(-1);
  for (const [position, { content }] of record.nodes.entries()) {
    ids.push(await replay.add(content, idsOf(inputsOf(record, position))));
    await checkCalls(position);
  }
  return replay.result;
}
