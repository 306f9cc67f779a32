import { relative } from "node:path";
import type { Decision } from "forebear";
import { createMiddleware } from "langchain";

/** Prints one line under an agent's name. A model's or a tool's text cannot steer the terminal. */
export function say(agent: string, text: string): void {
  const plain = text.replace(/[\p{Cc}\p{Cf}]+/gu, " ");
  console.log(`${`[${agent}]`.padEnd(13)} ${plain.length > 220 ? `${plain.slice(0, 219)}…` : plain}`);
}

/** Prints what an agent's model says and what its tools answer. */
export function trace(agent: string) {
  return createMiddleware({
    name: "Trace",
    async wrapModelCall(request, handler) {
      const unanswered = request.messages.slice(
        request.messages.findLastIndex(({ type }) => type === "ai") + 1,
      );
      for (const { type, name, text } of unanswered)
        say(agent, type === "tool" ? `${name} -> ${text}` : `is asked: ${text}`);
      const answer = await handler(request);
      if (answer.text) say(agent, `says: ${answer.text}`);
      for (const { name, args } of answer.tool_calls ?? [])
        say(agent, `calls ${name} ${JSON.stringify(args)}`);
      return answer;
    },
  });
}

export function printDecision({ agent = "agent", tool, proceed, reasons }: Decision): void {
  if (proceed) return tool === "fetch" ? undefined : say(agent, `ALLOWED ${tool}`);
  say(agent, `DENIED ${tool}: ${reasons.map(({ message }) => message).join("; ")}`);
  for (const { rule, causes = [] } of reasons) {
    const tools = [...new Set(causes.flatMap((cause) => cause.tool ?? []))];
    const source = tools.length > 0 ? `, through the output of ${tools.join(", ")}` : "";
    if (rule?.file) say(agent, `  by ${relative(".", rule.file)}:${rule.line}${source}`);
  }
}
