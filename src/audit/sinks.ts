import { appendFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { InstrumentationError } from "../errors.js";
import type { EvidenceSink } from "./evidence.js";

/**
 * Appends each event to a file as one line of JSON. Writes are synchronous and reopen the file, so none is lost
 * at exit, nothing needs closing, and the file may be rotated. Throws now if it cannot be written.
 *
 * @example
 * configure({ evidence: jsonLinesSink("evidence.jsonl") });
 */
export function jsonLinesSink(path: string | URL): EvidenceSink {
  const file = typeof path === "string" ? resolve(path) : fileURLToPath(path);
  const append = (text: string): void => appendFileSync(file, text, { mode: 0o600 });
  try {
    append("");
  } catch (cause) {
    throw new InstrumentationError("invalid_options", `jsonLinesSink: ${(cause as Error).message}`, {
      cause,
    });
  }
  return (event) => append(`${JSON.stringify(event)}\n`);
}

type Attributes = Record<string, string | number | boolean | string[]>;

/** The part of OpenTelemetry's `Tracer` that is used, so that Forebear need not depend on its API package. */
interface EvidenceTracer {
  startSpan(
    name: string,
    options: { startTime: Date; attributes: Attributes },
  ): { setStatus(status: { code: number }): unknown; end(time: Date): void };
}

const SPAN_STATUS_ERROR = 2;

/**
 * Records each event as a span under the active one. That of `tool.executed` lasts as long as the tool's body.
 *
 * @example
 * configure({ evidence: openTelemetrySink(trace.getTracer("agent")) });
 */
export function openTelemetrySink(tracer: EvidenceTracer): EvidenceSink {
  if (typeof tracer?.startSpan !== "function") {
    throw new InstrumentationError(
      "invalid_options",
      'openTelemetrySink needs a tracer: trace.getTracer("forebear").',
    );
  }
  return (event) => {
    const { type, time, ...fields } = event;
    const attributes = Object.fromEntries(
      Object.entries(fields).map(([key, value]) => [
        `forebear.${key.replaceAll(/[A-Z]/g, "_$&").toLowerCase()}`,
        value,
      ]),
    ) as Attributes;
    const executed = event.type === "tool.executed" ? event : undefined;
    const span = tracer.startSpan(type, {
      startTime: new Date(Date.parse(time) - (executed?.durationMs ?? 0)),
      attributes,
    });
    if (executed?.outcome === "error") span.setStatus({ code: SPAN_STATUS_ERROR });
    span.end(new Date(time));
  };
}
