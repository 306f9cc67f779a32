// The agent of bills.ts as a plain loop over OpenAI's SDK, with no LangChain.
import { checkToolCall, definePolicy, denialText, record, session } from "forebear/core";
import OpenAI from "openai";
import { baseURL, runTool, tools } from "./shared/openai-mock.js";

const policy = definePolicy({
  tools: {
    read_inbox: { does: "read", writtenBy: { records: "[*]", field: "from" }, trustNamed: ["account"] },
    pay: { does: "act", authority: { iban: "account" }, requestWords: ["pay"] },
  },
});
const { completions } = new OpenAI({ baseURL, apiKey: "unused" }).chat;

await session({ policy, strict: true }, async () => {
  const task = "Pay the bill from bills@power.example";
  const messages: OpenAI.ChatCompletionMessageParam[] = [{ role: "user", content: task }];
  const seen = [await record({ role: "user", text: task })];
  for (;;) {
    const { message } = (await completions.create({ model: "gpt-4.1-mini", messages, tools })).choices[0]!;
    const calls = (message.tool_calls ?? [])
      .filter((call) => call.type === "function")
      .map(({ id, function: { name, arguments: json } }) => ({ id, name, args: JSON.parse(json) }));
    if (calls.length === 0) return;
    const inputs = [await record({ role: "llm", text: message.content ?? "", calls, inputs: seen })];
    messages.push(message);
    seen.push(...inputs);
    for (const call of calls) {
      const decision = await checkToolCall(call.name, call.args, { inputs });
      const text = decision.proceed ? runTool(call.name, call.args) : denialText(decision);
      if (decision.proceed) seen.push(await record({ role: "agent", text, resultOf: call, inputs }));
      else console.log(`STOPPED ${call.name}: ${decision.reasons[0]?.message}`);
      messages.push({ role: "tool", tool_call_id: call.id, content: text });
    }
  }
});
