import { compilePolicy, session } from "forebear";
import { createAgent, FakeToolCallingModel, tool } from "langchain";
import scenario from "./scenario.cjs";

// A bundle of its own holds this copy, so Forebear cannot hook it.
const foreign = await import(process.argv[2]);
const policy = compilePolicy(scenario.rules);

const alone = await scenario(foreign, (body) => session({ policy }, body));
const nested = await scenario(foreign, (body) => {
  const model = new FakeToolCallingModel({ toolCalls: [[{ name: "work", args: {}, id: "w" }], []] });
  const agent = createAgent({ model, tools: [tool(body, { name: "work", schema: { type: "object" } })] });
  return session({ policy }, () => agent.invoke({ messages: ["go"] }));
});
const asTools = await scenario({ createAgent, FakeToolCallingModel, tool: foreign.tool }, (body) =>
  session({ policy }, body),
);
console.log(JSON.stringify([alone, nested, asTools]));
