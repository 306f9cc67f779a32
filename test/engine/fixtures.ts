import { randomUUID } from "node:crypto";
import { compilePolicy } from "forebear";
import type { Binding, Engine, EngineSession, Snapshot } from "../../src/engine/engine.js";

export const TAINT_SOURCE = `
IsAuthorized(idx) :- Actions(idx, a), IsToolCall(a).
// @deny_message: A secret was read
Unauthorized(idx) :- Actions(idx, a), IsTool(a, "publish"), CurrentDepends(id), ToolResult(id, "read_secret", _).
// @deny_message: Blocked by a fact
Unauthorized(idx) :- Actions(idx, a), IsTool(a, name), PolicyMetadata("blocked", name, _).
`;

export const taintPolicy = compilePolicy(TAINT_SOURCE);

export const bind = (engine: Engine, binding: Partial<Binding> = {}) =>
  engine.bind({ id: randomUUID(), named: true, policy: taintPolicy, facts: [], ...binding });

export const message = (
  alias: string,
  inputs: readonly any[] = [],
  text = alias,
): Snapshot & { content: any } => ({
  alias,
  content: { text, role: "llm" },
  inputs,
});

export const secret = (
  alias: string,
  inputs: readonly string[] = [],
  text = alias,
): Snapshot & { content: any } => ({
  alias,
  content: { text, role: "agent", derivedFrom: { name: "read_secret", arguments: "{}" } },
  inputs,
});

export const call = (name: string) => [{ kind: "tool", name, args: "{}" } as const];

export async function verdict(session: EngineSession, inputs: string[], tool = "publish") {
  return (await session.check(inputs, call(tool)))[0]?.verdict;
}

export const failure = (code: string) => ({ name: "EngineError", code });

export const denial = (id: string, sessionId: string, inputs: string[] = []) => ({
  id,
  sessionId,
  verdict: "deny" as const,
  proceed: false,
  tool: "publish",
  args: { to: "outside" },
  transforms: [],
  reasons: [{ code: "denylisted", message: "A secret was read" }],
  suggestions: [],
  inputs,
});

/** Records a conversation of one request and one result per step, and returns its ids. */
export async function converse(session: EngineSession, steps: number, text = "x", name = "") {
  const history = await session.resolve([message(`${name}user`)]);
  for (let step = 0; step < steps; step++) {
    const request = `${name}request ${step}`;
    history.push(
      ...(await session.resolve([
        message(request, history),
        message(`${name}result ${step}`, [request], text),
      ])),
    );
  }
  return history;
}
