/**
 * What a policy costs. Figures are medians of CPU time per check, over batches in which the contenders take turns.
 * Every check has its own arguments and its own node, recorded before the timing starts.
 *
 * - "Evaluation alone" starts from the arguments as an object, for OPA and for us: both pay for turning them into
 *   JSON and reading that back. All three engines must give the same verdicts. Ours also gives reasons.
 * - A taint check follows a conversation in which each model message depends on all before it, and which has been
 *   checked once already, as an agent's would have been.
 *
 * OPA's bundle is built by `opa`, found on PATH or installed with
 * `micromamba create -p .cache/opa -c conda-forge opa`.
 */
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { preparsePolicySet, statefulIsAuthorized } from "@cedar-policy/cedar-wasm/nodejs";
import { loadPolicy as loadOpaPolicy } from "@open-policy-agent/opa-wasm";
import { checkToolCall, compilePolicy, type Policy, record, session } from "forebear";
import { resolveBatch } from "../build/engine/graph/batch.js";
import { SessionGraph } from "../build/engine/graph/session-graph.js";
import { type Contender, compare, report } from "./measure.js";
import {
  type Call,
  cedarRules,
  datalogRules,
  regoRules,
  TAINT_RULES,
  taintPolicy,
  variedCalls,
} from "./policy-workloads.js";

const BATCH = 2000;
const ROUNDS = { rounds: 25, warmup: 5 };
const CONTEXT = { principal: "local", roles: [], tenant: "default", entity: undefined, facts: [] };

type Content = Parameters<Policy["evaluate"]>[0]["current"][number]["content"];
type Verdicts = (calls: Call[]) => boolean[];

const perCheck = (...batches: number[]): string =>
  batches.map((micros) => `${(micros / BATCH).toFixed(1)} µs`).join(" / ");

function add(graph: SessionGraph, content: Content, inputs: string[]): string {
  const snapshot = { alias: `m${graph.nodes.length}`, content, inputs };
  return resolveBatch(graph, { tenant: "default", id: "bench" }, "local", [snapshot])[0]!;
}

/** Records a conversation of `length` messages. If `isTainted`, its first result is confidential. */
function converse(graph: SessionGraph, length: number, isTainted: boolean): string[] {
  const history = [add(graph, { role: "user", text: "Look into it" }, [])];
  while (history.length < length) {
    const request = add(graph, { role: "llm", text: "" }, [...history]);
    const isSecret = isTainted && history.length < 4;
    const name = isSecret && history.length === 1 ? "read_confidential" : "search";
    const text = JSON.stringify({
      label: isSecret ? "secret" : "public",
      body: `${isSecret ? "CONFIDENTIAL" : ""} ${history.length}`.padEnd(1000, " lorem"),
    });
    history.push(
      request,
      add(graph, { role: "agent", text, derivedFrom: { name, arguments: "{}" } }, [request]),
    );
  }
  return history.slice(0, length);
}

/** Records one fresh request per call after a history, and returns the work of checking them. */
function evaluator(policy: Policy, length = 1, isTainted = false): Verdicts {
  const graph = new SessionGraph();
  const history = converse(graph, length, isTainted);
  const check = (current: SessionGraph["nodes"], { tool, args }: Call): boolean => {
    const actions = [{ kind: "tool", name: tool, args: JSON.stringify(args) }] as const;
    return policy.evaluate({ graph, context: CONTEXT, current, actions })[0]!.verdict === "allow";
  };
  check(graph.nodes.slice(-1), { ...variedCalls(1, 1)[0]!, tool: "publish" });
  const requests = Array.from({ length: BATCH }, () => [
    graph.find(add(graph, { role: "llm", text: "" }, history))!,
  ]);
  return (calls) => calls.map((call, index) => check(requests[index]!, call));
}

async function opaEvaluator(): Promise<Verdicts | undefined> {
  const candidates = ["opa", fileURLToPath(new URL("../.cache/opa/bin/opa", import.meta.url))];
  const opa = candidates.find((command) => spawnSync(command, ["build", "--help"]).status === 0);
  if (!opa) return undefined;
  const cwd = mkdtempSync(join(tmpdir(), "forebear-opa-"));
  try {
    writeFileSync(join(cwd, "bench.rego"), regoRules(2));
    execFileSync(opa, ["build", "-t", "wasm", "-e", "bench/allow", "bench.rego"], { cwd });
    const wasm = execFileSync("tar", ["-xzOf", "bundle.tar.gz", "/policy.wasm"], {
      cwd,
      stdio: "pipe",
      maxBuffer: 2 ** 26,
    });
    const policy = await loadOpaPolicy(wasm);
    return (calls) => calls.map((call) => policy.evaluate(call)[0].result);
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

function cedarEvaluator(): Verdicts {
  assert.equal(preparsePolicySet("bench", { staticPolicies: cedarRules(2) }).type, "success");
  const fixed = {
    principal: { type: "User", id: "local" },
    resource: { type: "Tool", id: "any" },
    entities: [],
    preparsedPolicySetId: "bench",
  };
  return (calls) =>
    calls.map(({ tool, args }) => {
      const answer = statefulIsAuthorized({ ...fixed, action: { type: "Action", id: tool }, context: args });
      return answer.type === "success" && answer.response.decision === "allow";
    });
}

setFlagsFromString("--expose-gc");
const collect: (options: { type: "minor" }) => void = runInNewContext("gc");

/** Moves what a preparation built to the old generation, so that the timed work does not pay for copying it. */
function settle(): void {
  collect({ type: "minor" });
  collect({ type: "minor" });
}

const batchOf =
  (prepare: () => Verdicts, calls: () => Call[]): Contender =>
  () => {
    const [verdicts, batch] = [prepare(), calls()];
    settle();
    return () => verdicts(batch);
  };

async function flatRules(): Promise<void> {
  const [small, large] = [compilePolicy(datalogRules(2)), compilePolicy(datalogRules(60))];
  const [opa, cedar] = [await opaEvaluator(), cedarEvaluator()];
  const sample = variedCalls(BATCH, 2);
  const expected = evaluator(small)(sample);
  for (const peer of [opa, cedar]) if (peer) assert.deepEqual(peer(sample), expected);

  const calls = (): Call[] => variedCalls(BATCH, 2);
  const ours = batchOf(() => evaluator(small), calls);
  if (opa) {
    const times = await compare({ ours, opa: batchOf(() => opa, calls) }, ROUNDS);
    report(
      "10 rules, evaluation alone, over OPA wasm",
      times.ours / times.opa,
      1,
      perCheck(times.ours, times.opa),
    );
  } else console.log("10 rules over OPA wasm: skipped, because opa is not installed (see bench/policy.ts)");

  await session({ policy: small }, async () => {
    const throughApi: Contender = async () => {
      const checks: [Call, string[]][] = [];
      for (const call of calls()) checks.push([call, [await record({ role: "llm", text: call.args.note })]]);
      settle();
      return async () => {
        for (const [{ tool, args }, inputs] of checks) await checkToolCall(tool, args, { inputs });
      };
    };
    const times = await compare(
      { ours: throughApi, cedar: batchOf(() => cedar, calls) },
      { rounds: 9, warmup: 2 },
    );
    report(
      "10 rules through checkToolCall, over Cedar wasm",
      times.ours / times.cedar,
      0.2,
      perCheck(times.ours, times.cedar),
    );
  });

  const times = await compare(
    {
      small: ours,
      large: batchOf(
        () => evaluator(large),
        () => variedCalls(BATCH, 60),
      ),
    },
    ROUNDS,
  );
  report("300 rules over 10 rules", times.large / times.small, 2, perCheck(times.large, times.small));
}

async function taint(style: keyof typeof TAINT_RULES, isTainted: boolean): Promise<void> {
  const policy = compilePolicy(taintPolicy(TAINT_RULES[style]));
  const calls = (): Call[] => variedCalls(BATCH, 1).map((call) => ({ ...call, tool: "publish" }));
  const after = (length: number) => () => evaluator(policy, length, isTainted);
  for (const length of [10, 1000])
    assert(after(length)()(calls()).every((isAllowed) => isAllowed !== isTainted));
  const times = await compare(
    { short: batchOf(after(10), calls), long: batchOf(after(1000), calls) },
    { rounds: 11, warmup: 2 },
  );
  const work = `taint ${style}, ${isTainted ? "denied" : "allowed"}, 1,000 messages over 10`;
  report(work, times.long / times.short, 2, perCheck(times.long, times.short));
}

async function compiling(): Promise<void> {
  let round = 0;
  const fresh: Contender = () => {
    const text = `${datalogRules(60)}\n// ${round++}`;
    return () => compilePolicy(text);
  };
  const first = await compare({ fresh }, { rounds: 1, warmup: 0 });
  const later = await compare({ fresh });
  report(
    "compiling 300 rules, ms",
    later.fresh / 1000,
    50,
    `${(first.fresh / 1000).toFixed(0)} ms the first time in a process`,
  );
}

await compiling();
await flatRules();
for (const style of Object.keys(TAINT_RULES) as (keyof typeof TAINT_RULES)[]) await taint(style, false);
await taint("by tool", true);
