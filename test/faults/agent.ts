import { compilePolicy, createAgent, type Decision, type SessionOptions, session } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { type BaseMessage, HumanMessage, tool } from "langchain";
import { z } from "zod";

export const policy = compilePolicy(`
IsAuthorized(idx) :- Call(idx, _).
// @deny_message: secret
Unauthorized(idx) :- Call(idx, "publish"), CurrentDepends(id), ToolOutput(id, "read_secret").
// @deny_message: unattributed
Unauthorized(idx) :- Call(idx, "publish"), DependsOnUnattributedInput().
`);

/** An agent with the tools `read_public`, `read_secret` and `publish`, and what became of its calls. */
export function testAgent(options: Partial<SessionOptions>, secret = "the secret") {
  const ran: string[] = [];
  const decisions: Decision[] = [];
  const tools = Object.entries({ read_public: "the news", read_secret: secret, publish: "published" }).map(
    ([name, answer]) =>
      tool(
        () => {
          ran.push(name);
          return answer;
        },
        { name, description: name, schema: z.object({}) },
      ),
  );
  return {
    ran,
    /** Why the last call was denied. */
    reasons: () => decisions.at(-1).reasons.map(({ message }) => message),
    /** One turn that calls the named tools in order, and then answers. */
    turn: async (steps: string[], history: BaseMessage[] = [], middleware = []) => {
      const calls = steps.map((name) => ({ name }));
      const agent = createAgent({
        model: new ScriptedModel(() => calls.shift() ?? "Done."),
        tools,
        middleware,
      });
      const { messages } = await session(
        { policy, onDecision: (decision) => void decisions.push(decision), ...options },
        () => agent.invoke({ messages: [...history, new HumanMessage("Go on.")] }, { recursionLimit: 500 }),
      );
      return messages;
    },
  };
}
