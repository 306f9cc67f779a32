// An app process whose runs pause into PostgreSQL, so that any such process can resume them.
import { once } from "node:events";
import { Command, interrupt } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { compilePolicy, delegate, instrument, session } from "forebear";
import { remoteEngine } from "forebear/remote";
import { ScriptedModel } from "forebear/testing";
import { createAgent, createMiddleware, tool } from "langchain";
import { z } from "zod";

const [url, databaseUrl] = process.argv.slice(2);
instrument();
const engine = remoteEngine({ url });
const checkpointer = PostgresSaver.fromConnString(databaseUrl);
await checkpointer.setup();

const policy = compilePolicy(`
IsAuthorized(idx) :- Call(idx, _).
// @ask
Unauthorized(idx) :- Call(idx, "wire").
`);

const effectTool = (name) =>
  tool(
    () => {
      process.send({ effect: name });
      return "done";
    },
    { name, description: name, schema: z.object({}) },
  );

/** Lets the test hold two processes at one point, so that they really do race from there. */
async function meet() {
  const proceed = once(process, "message");
  process.send({ waiting: true });
  await proceed;
}

let resuming = false;

const meetBeforeTools = createMiddleware({
  name: "Meet",
  async wrapToolCall(request, handler) {
    if (resuming) await meet();
    return handler(request);
  },
});

const refunds = (count) => Array.from({ length: count }, () => ({ name: "refund" }));

const clerk = createAgent({
  tools: [effectTool("refund")],
  model: new ScriptedModel([
    refunds(2),
    async () => {
      interrupt("Go on?");
      await meet();
      return refunds(1);
    },
    async () => {
      await meet();
      return refunds(10);
    },
    // The first to answer closes the grant, which would hide an overspent budget.
    async () => {
      await meet();
      return "Refunded.";
    },
  ]),
});

const agents = {
  approval: createAgent({
    model: new ScriptedModel([{ name: "wire" }, "Sent."]),
    tools: [effectTool("wire")],
    middleware: [meetBeforeTools],
    checkpointer,
  }),
  budget: createAgent({
    model: new ScriptedModel([{ name: "clerk", args: { task: "Refund." } }, "Finished."]),
    tools: [
      delegate(clerk, {
        name: "clerk",
        description: "Makes refunds",
        grant: { tools: ["refund"], unconstrained: ["refund"], maxToolCalls: 11 },
      }),
    ],
    checkpointer,
  }),
};

async function run(name, resume) {
  resuming = resume !== undefined;
  const input = resuming ? new Command({ resume }) : { messages: [{ role: "user", content: "Go." }] };
  const result = await session({ policy, engine, id: name }, () =>
    agents[name].invoke(input, { configurable: { thread_id: name } }),
  );
  return { paused: "__interrupt__" in result, texts: result.messages.map(({ text }) => text) };
}

process.on("message", ({ agent, resume }) => {
  if (!agent) return;
  void run(agent, resume)
    .catch((error) => ({ error: error.stack }))
    .then((outcome) => process.send({ outcome }));
});
process.send({ ready: true });
