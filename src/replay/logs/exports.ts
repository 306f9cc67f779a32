/** Recognizes the records of tracers, and of logs that hold a request to a model with its response. */

import { isPlainObject } from "../../lib/json.js";
import { at, decoded, type Fields, firstAt, textAt } from "./message.js";
import { isOtelSpan, listOf, readOtelSpan, readOtlp } from "./otel.js";
import { looksLikeMessage, promptIn } from "./payloads.js";
import { type RawSpan, THREAD_KEYS } from "./span.js";

const OBSERVATION_TYPES =
  /^(GENERATION|SPAN|EVENT|AGENT|TOOL|CHAIN|RETRIEVER|EVALUATOR|EMBEDDING|GUARDRAIL)$/;
/** Members under which an export lists its records. */
const LISTS = ["runs", "child_runs", "observations", "spans", "traces", "data"];

function langSmithRun(run: Fields): RawSpan {
  const metadata = firstAt(decoded(run.extra), "metadata") ?? firstAt(run, "metadata", "custom_metadata");
  return {
    id: textAt(run, "id", "run_id"),
    trace: textAt(run, "trace_id"),
    parent: textAt(run, "parent_run_id"),
    thread: textAt(metadata, ...THREAD_KEYS) ?? textAt(run, "thread_id"),
    kind: run.run_type === "llm" ? "model" : run.run_type === "tool" ? "tool" : "other",
    name: textAt(run, "name"),
    start: run.start_time,
    inputs: [run.inputs],
    outputs: [run.run_type === "tool" ? (at(decoded(run.outputs), "output") ?? run.outputs) : run.outputs],
    args: decoded(at(decoded(run.inputs), "input")) ?? run.inputs,
    callId: textAt(run, "extra.tool_call_id"),
    failed: Boolean(run.error),
    metadata,
  };
}

function langfuseObservation(observation: Fields): RawSpan {
  const { type, input, output, level } = observation;
  const metadata = decoded(observation.metadata);
  return {
    id: textAt(observation, "id"),
    trace: textAt(observation, "traceId", "trace_id"),
    parent: textAt(observation, "parentObservationId", "parent_observation_id"),
    thread: textAt(observation, "sessionId", "session_id") ?? textAt(metadata, ...THREAD_KEYS),
    kind: type === "GENERATION" ? "model" : type === "TOOL" ? "tool" : "other",
    name: textAt(observation, "name"),
    start: firstAt(observation, "startTime", "start_time", "timestamp"),
    inputs: [input],
    outputs: [output],
    args: input,
    failed: level === "ERROR",
    metadata,
  };
}

/** A trace names the session, and has the input and output of the whole run. */
function langfuseTrace(trace: Fields): RawSpan {
  const id = textAt(trace, "id");
  return { ...langfuseObservation(trace), id: `trace ${id}`, trace: id };
}

const isLangfuseTrace = (value: Fields): boolean =>
  "id" in value &&
  "timestamp" in value &&
  ["observations", "htmlPath", "bookmarked"].some((key) => key in value);

function exchange(record: Fields): RawSpan | undefined {
  const request = decoded(firstAt(record, "request.body", "request"));
  const response =
    record.object === "response" ? record : decoded(firstAt(record, "response.body", "response"));
  if (response !== record && !(isPlainObject(request) && promptIn(request))) return undefined;
  return {
    id: undefined,
    trace: undefined,
    thread: textAt(record, ...THREAD_KEYS) ?? textAt(request, "conversation.id", "conversation"),
    kind: "model",
    start: firstAt(record, "timestamp", "time", "created_at"),
    inputs: [request ?? { input: [], ...record }],
    outputs: [response],
    metadata: record.metadata,
  };
}

function ownSpans(value: Fields): RawSpan[] {
  if (typeof value.run_type === "string") return [langSmithRun(value)];
  if (OBSERVATION_TYPES.test(textAt(value, "type") ?? "") && firstAt(value, "traceId", "trace_id"))
    return [langfuseObservation(value)];
  if (isLangfuseTrace(value)) return [langfuseTrace(value)];
  // A logger may add the ids of the current span to any line.
  const hasAttributes = Object.keys(value).some((key) => /^(attributes|tags$)/.test(key));
  if (hasAttributes && isOtelSpan(value)) return [readOtelSpan(value)];
  return readOtlp(value) ?? [exchange(value) ?? []].flat();
}

/** The spans that a record is or lists, at any depth. None if it is of another kind. */
export function spansIn(record: unknown): RawSpan[] {
  const spans: RawSpan[] = [];
  const pending: { value: unknown; outer?: RawSpan | undefined }[] = [{ value: record }];
  for (const { value, outer } of pending) {
    if (Array.isArray(value) && !looksLikeMessage(value[0]))
      for (const item of value) pending.push({ value: item });
    if (!isPlainObject(value) || "role" in value) continue;
    const own = ownSpans(value);
    for (const span of own) {
      // A run that is nested in another need not name it.
      if (outer && "run_type" in value) span.parent ??= outer.id;
      span.trace ??= outer?.trace ?? span.id;
      spans.push(span);
    }
    if (isPlainObject(value.trace)) pending.push({ value: { observations: [], ...value.trace } });
    for (const key of LISTS)
      for (const item of listOf(value[key])) pending.push({ value: item, outer: own[0] });
  }
  return spans;
}
