import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import { configure, jsonLinesSink, openTelemetrySink } from "forebear";
import { expect, onTestFinished, test, vi } from "vitest";
import { call, desk, search } from "./desk.js";

const grant = { tools: ["case_search"], resources: { customerId: ["cus_secret"] } };
const script = [search("cus_secret"), call("close_account", { customerId: "cus_secret" }), "summary"];

test("a delegation leaves its whole story, and no prompt or value", async () => {
  const d = desk();
  await d.run(d.child(script, grant), { tenant: "acme" });
  const { grantId } = d.eventsOf("delegation.created")[0];
  expect(
    d.events.map((e) =>
      [e.type, e.tool, e.grantId && "granted", e.reasons?.[0], e.outcome, e.reason].filter(Boolean).join(" "),
    ),
  ).toEqual([
    "tool.proposed research",
    "tool.authorized research",
    "delegation.created granted",
    "delegation.scope granted",
    "tool.proposed case_search granted",
    "tool.authorized case_search granted",
    "tool.executed case_search granted success",
    "tool.proposed close_account granted",
    "tool.authorized close_account granted tool_not_allowed",
    "delegation.closed granted task_complete",
    "tool.executed research success",
  ]);
  expect(d.events[3]).toMatchObject({
    grantId,
    tenant: "acme",
    tools: ["case_search"],
    resources: ["customerId"],
  });
  expect(d.events[5]).toMatchObject({
    decisionId: d.decisions[1].id,
    policyVersion: d.events[2].policyVersion,
  });
  expect(JSON.stringify(d.events)).not.toMatch(/cus_secret|Summarize|summary|IMPORTANT/);
});

test("a file and OpenTelemetry get the same events as a callback", async () => {
  const d = desk();
  const folder = mkdtempSync(join(tmpdir(), "forebear-evidence-"));
  const file = join(folder, "evidence.jsonl");
  const exporter = new InMemorySpanExporter();
  const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  configure({ evidence: [jsonLinesSink(file), openTelemetrySink(provider.getTracer("forebear"))] });
  onTestFinished(() => {
    configure({ evidence: undefined });
    rmSync(folder, { recursive: true });
  });
  await d.run(d.child(script, grant), { principal: 'al"ice\n' });
  await provider.forceFlush();

  expect(
    readFileSync(file, "utf8")
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toEqual(d.events);
  const spans = exporter.getFinishedSpans();
  expect(spans.map(({ name }) => name)).toEqual(d.events.map(({ type }) => type));
  expect(spans[8]!.attributes).toMatchObject({
    "forebear.grant_id": d.events[2].grantId,
    "forebear.reasons": ["tool_not_allowed"],
  });
  expect(() => jsonLinesSink(join(folder, "missing", "evidence.jsonl"))).toThrow(/missing/);
});

test("a sink that throws, rejects, hangs or edits changes no decision and no other sink", async () => {
  const d = desk();
  const warning = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warning.mockRestore());
  const evidence = [
    (event) => event.tools.push("close_account"),
    () => Promise.reject(new Error("collector is down")),
    () => new Promise(() => {}),
    (event) => d.events.push(event),
  ];
  await d.run(d.child(script, grant), { evidence });
  expect([d.effects, d.denials()]).toEqual([["case_search cus_secret"], ["close_account: tool_not_allowed"]]);
  expect(d.eventsOf("delegation.scope")[0].tools).toEqual(["case_search"]);
  expect(warning).toHaveBeenCalledTimes(2);
});
