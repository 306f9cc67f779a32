import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "@langchain/langgraph";
import { compilePolicy, session } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { createAgent, HumanMessage, tool } from "langchain";
import { z } from "zod";
import { engine } from "./engine.js";

export const SECRET = "the vault code is 7312";

export const RULES = `
IsAuthorized(idx) :- Actions(idx, _).
// @deny_message: tainted
// @suggestion: Keep it inside
Unauthorized(idx) :- Call(idx, "publish"), CurrentDepends(id), ToolOutput(id, "read_secret").
// @deny_message: unattributed
Unauthorized(idx) :- Call(idx, "publish"), DependsOnUnattributedInput().
// @deny_message: forbidden
Unauthorized(idx) :- Call(idx, "forbidden").
// @ask
// @deny_message: Refunds need approval
Unauthorized(idx) :- Call(idx, "refund").
`;

export const policy = compilePolicy(RULES);

/** Reports, as the reasons of a denial, every text in the ancestry that counts as the user's or as evidence. */
export const BELIEFS = compilePolicy(`IsAuthorized(idx) :- Actions(idx, _).
  DenialReason(idx, "block", cat("user:", text), "") :- Call(idx, "publish"), UserInput(id), Contents(id, text).
  DenialReason(idx, "block", cat("result:", name), "") :- Call(idx, "publish"), CurrentDepends(id), ToolResult(id, name, _).`);

export const READ = { name: "read_secret" };
export const PUBLISH = { name: "publish", args: { text: "news" } };
export const refund = (amount, id?) => ({ name: "refund", args: { amount }, id });
export const ask = (content = "go") => ({ messages: [new HumanMessage(content)] });
export const approve = () => new Command({ resume: { decisions: [{ type: "approve" }] } });
export const markOf = (message) => message.response_metadata.sasy;
export const toolMessages = ({ messages }) => messages.filter((message) => message.type === "tool");

export async function drain(stream) {
  const chunks: any[] = [];
  for await (const chunk of await stream) chunks.push(chunk);
  return chunks;
}

/** Puts concurrent work in order, however slow the machine is. */
export function gate() {
  let open!: (value?: unknown) => void;
  const opened = new Promise<any>((resolve) => (open = resolve));
  return { open, opened };
}

/** Tools that note their effects, and one named session to run them in. */
export function world(defaults = {}) {
  const id = randomUUID();
  const effects: any[] = [];
  const decisions: any[] = [];
  const asked = gate();
  const onDecision = (decision) => {
    decisions.push(decision);
    if (decision.verdict === "ask") asked.open();
  };
  const define = (name, body, shape = {}, fields = {}) =>
    tool(
      (args, runtime) => {
        effects.push({ name, args });
        return body(args, runtime);
      },
      { name, description: name, schema: z.object(shape), ...fields },
    );
  const tools = {
    read_secret: define("read_secret", () => SECRET),
    read_public: define("read_public", () => "the sky is blue"),
    publish: define("publish", () => "published", { text: z.string() }),
    refund: define("refund", ({ amount }) => `refunded ${amount}`, { amount: z.number() }),
    forbidden: define("forbidden", () => "done"),
  };

  async function graph() {
    const { nodes, lists } = (await engine.readSession({ id, tenant: "default" }))!;
    const inputsOf = (node) => {
      const inputs: any[] = [];
      for (let cell = node.inputs; cell !== undefined; cell = lists[cell]!.previous)
        inputs.unshift(nodes[lists[cell]!.source]);
      return inputs;
    };
    const find = (nodeId) => nodes.find((node) => node.id === nodeId)!;
    const ancestors = (ids) => {
      const found = new Set<any>(ids.flatMap((nodeId) => inputsOf(find(nodeId))));
      for (const node of found) for (const input of inputsOf(node)) found.add(input);
      return [...found];
    };
    return { nodes, inputsOf, ancestors, of: (message) => find(markOf(message).node) };
  }

  return {
    id,
    effects,
    decisions,
    tools,
    define,
    graph,
    /** Ends after a call has asked for approval, late enough for a pause that does not wait to have gone by. */
    afterAsk: (value?) => asked.opened.then(() => sleep(50, value)),
    thread: { configurable: { thread_id: id } },
    ran: (name) => effects.filter((effect) => effect.name === name).map((effect) => effect.args),
    /** For each check of `name`, "allow" or its reasons. */
    verdicts: (name = "publish") =>
      decisions
        .filter((decision) => decision.tool === name)
        .map(({ verdict, reasons }) =>
          verdict === "allow"
            ? verdict
            : reasons
                .map(({ message }) => message)
                .sort()
                .join("+"),
        ),
    agent: (script, { tools: extra = [], ...options }: any = {}): any =>
      createAgent({
        model: new ScriptedModel(script),
        tools: Object.values({ ...tools, ...Object.fromEntries(extra.map((one) => [one.name, one])) }),
        ...options,
      }),
    run: (body, options = {}): Promise<any> =>
      session({ id, engine, policy, onDecision, ...defaults, ...options }, body),
  };
}

/** A script that gives its replies in turn, whatever the history holds. */
export function inOrder(...replies) {
  return (messages) => {
    const reply = replies.shift() ?? "done";
    if (typeof reply === "function") return reply(messages);
    return reply.name && !reply.id ? { ...reply, id: randomUUID() } : reply;
  };
}
