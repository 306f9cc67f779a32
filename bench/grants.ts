// What a grant adds to a tool call. A supervisor hands one task to a child, and the same agents, policy and
// store are timed twice: with the child as a plain sub-agent in a tool body, and with `delegate`. The grant has
// a list, a range and a path prefix on the tool's arguments, and both budgets. Figures are ratios of median CPU
// time, with the contenders taking turns in one process.
//
//   agent step   a scripted model asks for one call at a time; the whole run, issuing and closing included
//   call alone   `tool.invoke` in a loop inside the child: validation, check, body and record, with no model
//   check alone  `checkToolCall` in the same loop: the grant beside the policy, with no LangChain (no target)
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  checkToolCall,
  compilePolicy,
  configure,
  delegate,
  type Engine,
  localEngine,
  session,
} from "forebear";
import { sqliteStore } from "forebear/sqlite";
import { ScriptedModel, type ScriptStep } from "forebear/testing";
import { createAgent, tool } from "langchain";
import { z } from "zod";
import { compare, report } from "./measure.js";

const policy = compilePolicy(`
  IsAuthorized(idx) :- Call(idx, _).
  Unauthorized(idx) :- Call(idx, "export"), ToolOutput(id, "read_mail"), CurrentDepends(id).
`);
const args = { customerId: "cus_42", rows: 10, file: "/exports/cus_42/march.csv" };
const grant = {
  tools: ["export", "loop"],
  unconstrained: ["loop"],
  resources: { customerId: ["cus_42"], rows: { min: 1, max: 100 }, file: { pathPrefix: "/exports/cus_42" } },
  maxToolCalls: 10_000,
  maxSpendCents: 10_000,
};
configure({ tools: { export: { costCents: 0.5 }, loop: { costCents: 0 } } });

let done = 0;
const exporter = tool(() => `export ${++done}`, {
  name: "export",
  description: "Export rows.",
  schema: z.object({ customerId: z.string(), rows: z.number(), file: z.string() }),
});

/** Without `each`, the model asks for the calls. */
async function measure(
  label: string,
  engine: Engine,
  calls: number,
  target?: number,
  each?: () => Promise<unknown>,
) {
  const loop = tool(
    async () => {
      for (let call = 0; call < calls; call++) await each?.();
      return "ok";
    },
    { name: "loop", description: "Repeat a call.", schema: z.object({}) },
  );
  const steps: ScriptStep[] = each ? [{ name: "loop" }] : Array(calls).fill({ name: "export", args });
  const child = createAgent({ model: new ScriptedModel([...steps, "done"]), tools: [exporter, loop] });
  const about = { name: "work", description: "Do the work." };
  const plain = tool(async ({ task }) => (await child.invoke({ messages: task })).messages.at(-1)?.text, {
    ...about,
    schema: z.object({ task: z.string() }),
  });
  const contender = (work: typeof plain | ReturnType<typeof delegate>) => {
    const model = new ScriptedModel([{ name: "work", args: { task: "Export." } }, "done"]);
    const supervisor = createAgent({ model, tools: [work] });
    return () => async () => {
      done = 0;
      await session({ policy, engine, id: crypto.randomUUID() }, () =>
        supervisor.invoke({ messages: "Go." }, { recursionLimit: 1000 }),
      );
      if (done !== calls) throw new Error(`${label}: ${done} of ${calls} calls went through.`);
    };
  };
  const { without, under } = await compare({
    without: contender(plain),
    under: contender(delegate(child, { ...about, grant })),
  });
  const perCall = (micros: number): string => `${(micros / calls).toFixed(0)} µs`;
  report(label, under / without, target, `${perCall(under)} against ${perCall(without)}`);
}

const folder = mkdtempSync(join(tmpdir(), "forebear-bench-"));
const engines = {
  memory: localEngine(),
  SQLite: localEngine({ store: sqliteStore(join(folder, "graph.db")) }),
};
try {
  for (const [store, engine] of Object.entries(engines)) {
    await measure(`agent step, under a grant / without (${store})`, engine, 20, 2);
    await measure(`call alone, under a grant / without (${store})`, engine, 200, 2, () =>
      exporter.invoke(args),
    );
    await measure(`check alone, under a grant / without (${store})`, engine, 1000, undefined, async () => {
      if ((await checkToolCall("export", args)).proceed) done++;
    });
    await engine.close();
  }
} finally {
  rmSync(folder, { recursive: true });
}
