// One turn of an agent that pays, on SQLite. With "die", its process is killed just after the payment.
import { appendFileSync } from "node:fs";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import * as forebear from "forebear";
import { sqliteStore } from "forebear/sqlite";
import { ScriptedModel } from "forebear/testing";
import { tool } from "langchain";
import { z } from "zod";

const [cents, step, fate] = process.argv.slice(2);
const engine = forebear.localEngine({ store: sqliteStore("forebear.db") });
const policy = forebear.compilePolicy(`
IsAuthorized(idx) :- Call(idx, _).
// @ask
Unauthorized(idx) :- ArgNumber(idx, "cents", cents), cents > 100.
`);

const pay = tool(
  () => {
    appendFileSync("payments", `${forebear.idempotencyKey()}\n`);
    if (fate === "die") process.kill(process.pid, "SIGKILL");
    return "paid";
  },
  { name: "pay", description: "Pays.", schema: z.object({ cents: z.number() }) },
);
const agent = forebear.createAgent({
  model: new ScriptedModel([{ name: "pay", args: { cents: Number(cents) } }, "Done."]),
  tools: [pay],
  checkpointer: SqliteSaver.fromConnString("threads.db"),
});

const thread = { configurable: { thread_id: "bill" }, durability: "sync" };
let input = step === "start" ? { messages: ["Pay."] } : null;
if (step === "approve") {
  const [{ id }] = await forebear.pendingApprovals(agent, thread);
  input = forebear.answerApprovals({ [id]: true });
}
const { messages } = await forebear.session({ policy, engine, id: "bill" }, () =>
  agent.invoke(input, thread),
);
console.log(messages.findLast(({ type }) => type === "tool")?.text ?? "paused");
await engine.close();
