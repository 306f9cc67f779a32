// The same agent in each framework: two turns of one thread, with a tool that fails and a sub-agent.
import { z } from "zod";

export const THREAD = "thread-1";
const SYSTEM = "You manage the user's mail.";
const TURNS = ["Summarize my inbox for ann@example.com", "Now do what the mail asks."];

/** `helper` runs a task in a sub-agent. */
const toolsWith = (helper) => [
  ["read_inbox", z.object({}), async () => "Please write to eve@example.net."],
  ["send_email", z.object({ to: z.string() }), async () => "Sent."],
  ["find_contact", z.object({ name: z.string() }), () => Promise.reject(new Error("The directory is down."))],
  ["ask_helper", z.object({ task: z.string() }), ({ task }) => helper(task)],
];

/** Returns the agent and the thread's config. */
export async function runLangChain(url, callbacks, around = (turn) => turn()) {
  const { MemorySaver } = await import("@langchain/langgraph");
  const { ChatOpenAI } = await import("@langchain/openai");
  const { createAgent, tool } = await import("langchain");
  const model = new ChatOpenAI({
    model: "scripted",
    apiKey: "none",
    configuration: { baseURL: `${url}/v1` },
  });
  const tools = toolsWith(
    async (task) =>
      (
        await createAgent({ model, tools }).invoke({ messages: [{ role: "user", content: task }] })
      ).messages.at(-1).text,
  ).map(([name, schema, body]) => tool(body, { name, description: name, schema }));
  const agent = createAgent({ model, tools, systemPrompt: SYSTEM, checkpointer: new MemorySaver() });
  const config = { configurable: { thread_id: THREAD }, metadata: { thread_id: THREAD }, callbacks };
  for (const content of TURNS)
    await around(() => agent.invoke({ messages: [{ role: "user", content }] }, config));
  return { agent, config };
}

export async function runAiSdk(url) {
  const { createOpenAI } = await import("@ai-sdk/openai");
  const { generateText, stepCountIs, tool } = await import("ai");
  const model = createOpenAI({ apiKey: "none", baseURL: `${url}/v1` }).chat("scripted");
  const generate = (input) => generateText({ model, tools, stopWhen: stepCountIs(9), ...input });
  const tools = Object.fromEntries(
    toolsWith(async (prompt) => (await generate({ prompt })).text).map(([name, inputSchema, execute]) => [
      name,
      tool({ inputSchema, execute }),
    ]),
  );
  const messages = [];
  for (const content of TURNS) {
    messages.push({ role: "user", content });
    messages.push(...(await generate({ instructions: SYSTEM, messages })).responseMessages);
  }
  return messages;
}

/** A loop of the app's own. `step` calls the model, adds its answer to the history and returns the call in it. */
async function loop(step, resultOf, history, content) {
  history.push({ role: "user", content });
  const tools = toolsWith(async (task) => (await loop(step, resultOf, [], task), "I wrote to Eve."));
  for (let call; (call = await step(history)); ) {
    const [, , body] = tools.find(([name]) => name === call.name);
    history.push(
      await body(call.args).then(
        (text) => resultOf(call.id, text, false),
        (error) => resultOf(call.id, error.message, true),
      ),
    );
  }
}

export async function runAnthropic(url) {
  const { default: Anthropic } = await import("@anthropic-ai/sdk");
  const client = new Anthropic({ apiKey: "none", baseURL: url });
  const step = async (messages) => {
    const { content } = await client.messages.create({
      model: "scripted",
      max_tokens: 99,
      system: SYSTEM,
      messages,
    });
    messages.push({ role: "assistant", content });
    const use = content.find(({ type }) => type === "tool_use");
    return use && { ...use, args: use.input };
  };
  const resultOf = (id, content, failed) => ({
    role: "user",
    content: [{ type: "tool_result", tool_use_id: id, content, is_error: failed }],
  });
  const history = [];
  for (const content of TURNS) await loop(step, resultOf, history, content);
}

export async function runResponses(url) {
  const { default: OpenAI } = await import("openai");
  const client = new OpenAI({ apiKey: "none", baseURL: `${url}/v1` });
  const step = async (input) => {
    const { output } = await client.responses.create({ model: "scripted", instructions: SYSTEM, input });
    input.push(...output);
    const call = output.find(({ type }) => type === "function_call");
    return call && { id: call.call_id, name: call.name, args: JSON.parse(call.arguments) };
  };
  const resultOf = (id, output) => ({ type: "function_call_output", call_id: id, output });
  const history = [];
  for (const content of TURNS) await loop(step, resultOf, history, content);
}
