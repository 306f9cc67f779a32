// `node record.mjs NAME FOLDER` runs the agent under one SDK, and writes what the SDK sent or returned.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { runAiSdk, runAnthropic, runLangChain, runResponses, THREAD } from "./agents.mjs";
import { startServer } from "./server.mjs";

const [name, folder] = process.argv.slice(2);
const { url, received, exchanges } = await startServer();
// Set before any SDK is imported.
Object.assign(process.env, {
  LANGSMITH_ENDPOINT: url,
  LANGSMITH_API_KEY: "none",
  LANGFUSE_BASE_URL: url,
  LANGFUSE_PUBLIC_KEY: "none",
  LANGFUSE_SECRET_KEY: "none",
  OTEL_EXPORTER_OTLP_ENDPOINT: url,
  TRACELOOP_BASE_URL: url,
  TRACELOOP_TELEMETRY: "false",
  DO_NOT_TRACK: "1",
});

/** One value on each line. Names of services and stack traces lose the paths of the machine. */
function save(file, values) {
  const text = values.map((value) => `${JSON.stringify(value)}\n`).join("");
  writeFileSync(
    join(folder, `${file}.jsonl.gz`),
    gzipSync(text.replaceAll(process.execPath, "node").replaceAll(process.cwd(), "/app"), { level: 9 }),
  );
}

async function withSpans(body, processor) {
  const { OTLPTraceExporter } = await import("@opentelemetry/exporter-trace-otlp-http");
  const { BatchSpanProcessor, NodeTracerProvider } = await import("@opentelemetry/sdk-trace-node");
  processor ??= new BatchSpanProcessor(new OTLPTraceExporter({ url: `${url}/v1/traces` }), {
    maxExportBatchSize: 8,
  });
  const provider = new NodeTracerProvider({ spanProcessors: [processor] });
  provider.register();
  await body();
  await (await import("@langchain/core/callbacks/promises")).awaitAllCallbacks();
  await provider.shutdown();
}

/** Langfuse's server makes an observation of each span. These are the members that its API documents. */
function observationOf(span) {
  const attribute = (key) => span.attributes.find((each) => each.key === key)?.value.stringValue;
  return {
    id: span.spanId,
    traceId: span.traceId,
    parentObservationId: span.parentSpanId ?? null,
    sessionId: attribute("session.id") ?? null,
    type: attribute("langfuse.observation.type").toUpperCase(),
    name: span.name,
    startTime: new Date(Number(span.startTimeUnixNano) / 1e6),
    level: attribute("langfuse.observation.level") ?? "DEFAULT",
    input: attribute("langfuse.observation.input") ?? null,
    output: attribute("langfuse.observation.output") ?? null,
  };
}

const RECORDERS = {
  async langsmith() {
    const { LangChainTracer } = await import("@langchain/core/tracers/tracer_langchain");
    const { awaitAllCallbacks } = await import("@langchain/core/callbacks/promises");
    const client = new (await import("langsmith")).Client({ apiUrl: url, omitTracedRuntimeInfo: true });
    await runLangChain(url, [new LangChainTracer({ client })]);
    await awaitAllCallbacks();
    await client.awaitPendingTraceBatches();
    // A run is posted when it starts and patched when it ends. LangSmith lists whole runs, the newest first.
    const runs = new Map();
    for (const part of received.flatMap(({ post = [], patch = [] }) => [...post, ...patch]))
      runs.set(part.id, { ...runs.get(part.id), ...part });
    save("langsmith", [...runs.values()].reverse());
  },
  async langfuse() {
    const { LangfuseSpanProcessor } = await import("@langfuse/otel");
    const { CallbackHandler } = await import("@langfuse/langchain");
    await withSpans(
      () => runLangChain(url, [new CallbackHandler({ sessionId: THREAD })]),
      new LangfuseSpanProcessor({ baseUrl: url }),
    );
    save("langfuse-otlp", received);
    const scopes = received.flatMap((batch) => batch.resourceSpans).flatMap((each) => each.scopeSpans);
    save("langfuse", [{ data: scopes.flatMap((each) => each.spans).map(observationOf), meta: {} }]);
  },
  async openinference() {
    const { LangChainInstrumentation } = await import("@arizeai/openinference-instrumentation-langchain");
    await withSpans(async () => {
      new LangChainInstrumentation().manuallyInstrument(await import("@langchain/core/callbacks/manager"));
      await runLangChain(url);
    });
    save("openinference", received);
  },
  async openllmetry() {
    const { LangChainInstrumentation } = await import("@traceloop/instrumentation-langchain");
    await withSpans(async () => {
      const callbackManagerModule = await import("@langchain/core/callbacks/manager");
      new LangChainInstrumentation().manuallyInstrument({ callbackManagerModule });
      // It relates no span to another, so they need one around them, such as that of a server's request.
      const tracer = (await import("@opentelemetry/api")).trace.getTracer("app");
      await runLangChain(url, undefined, (turn) =>
        tracer.startActiveSpan("POST /chat", { attributes: { "gen_ai.conversation.id": THREAD } }, (span) =>
          turn().finally(() => span.end()),
        ),
      );
    });
    save("genai-openllmetry", received);
  },
  async "ai-sdk"() {
    const { OpenTelemetry } = await import("@ai-sdk/otel");
    await withSpans(async () => {
      (await import("ai")).registerTelemetry(new OpenTelemetry());
      save("ai-sdk-messages", [await runAiSdk(url)]);
    });
    save("genai-ai-sdk", received);
  },
  async langgraph() {
    const { agent, config } = await runLangChain(url);
    save("langgraph-state", [await agent.graph.getState(config)]);
    save("langgraph-history", [await Array.fromAsync(agent.graph.getStateHistory(config))]);
  },
  async anthropic() {
    await runAnthropic(url);
    save("anthropic", [exchanges.at(-1).request]);
    save("anthropic-exchanges", exchanges);
  },
  async responses() {
    await runResponses(url);
    save("responses", [exchanges.at(-1).request]);
    save("responses-exchanges", exchanges);
  },
};

await RECORDERS[name]();
