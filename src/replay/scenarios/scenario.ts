import { httpAction } from "../../engine/http.js";
import { messageOf } from "../../datalog/source.js";
import type { NodeContent, ToolRef } from "../../policy/graph-view.js";
import type { Action, Ruling } from "../../policy/types.js";
import { plainJson } from "../../lib/json.js";
import { unattributedText } from "../../provenance/sources.js";
import { agentFacts, answerContent, messageContent, UNNAMED_AGENT } from "../recorder.js";
import { readFacts, type SessionTerms } from "../input/terms.js";
import type { Field } from "../input/yaml-file.js";

export interface Expectation {
  verdict: Ruling["verdict"];
  /** Texts that the reasons and the suggestions must contain. */
  reasons: string[];
  suggestions: string[];
  transforms: string[] | undefined;
  line: number;
}

/** A message, and what is checked as soon as it is recorded. */
interface ScenarioNode {
  content: NodeContent;
  /** Positions of earlier nodes. */
  inputs: number[];
  check?: { action: Action; expectation: Expectation } | undefined;
}

export interface Scenario {
  name: string;
  line: number;
  terms: SessionTerms;
  nodes: ScenarioNode[];
}

export const TERM_KEYS = ["principal", "roles", "tenant", "entity", "facts"] as const;
const EXPECTATION_KEYS = ["expect", "reason", "suggestion", "transforms"] as const;
const COMMON_KEYS = ["id", "agent", "inputs"] as const;
const CALL_KEYS = ["tool", "args", "text", "facts", ...COMMON_KEYS] as const;
const ANSWER_KEYS = ["result", "error", "denied"] as const;
const SPEAKERS = { system: "system", user: "user", assistant: "llm", unattributed: "user" } as const;
const SPEAKER_KEYS = Object.keys(SPEAKERS) as (keyof typeof SPEAKERS)[];

type Fields<Keys extends readonly string[]> = Partial<Record<Keys[number], Field>>;

export function readTerms(fields: Fields<typeof TERM_KEYS>, defaults: SessionTerms): SessionTerms {
  return {
    principal: fields.principal?.name() ?? defaults.principal,
    roles: fields.roles?.texts() ?? defaults.roles,
    tenant: fields.tenant?.name() ?? defaults.tenant,
    entity: fields.entity?.name() ?? defaults.entity,
    facts: [...defaults.facts, ...readFacts(fields.facts)],
  };
}

function readExpectation({
  expect,
  reason,
  suggestion,
  transforms,
}: Fields<typeof EXPECTATION_KEYS>): Expectation | undefined {
  if (!expect) return (reason ?? suggestion ?? transforms)?.fail('needs an "expect" beside it');
  const verdict = expect.oneOf(["allow", "deny", "ask"]);
  if (verdict === "allow") (reason ?? suggestion)?.fail("cannot go with an allow, which has none");
  return {
    verdict,
    reasons: reason?.texts() ?? [],
    suggestions: suggestion?.texts() ?? [],
    transforms: transforms?.texts(),
    line: expect.line,
  };
}

function jsonOf(field: Field): string {
  try {
    return plainJson(field.value);
  } catch (error) {
    return field.fail(`cannot be written as JSON. ${messageOf(error)}`);
  }
}

const textOrJson = (field: Field): string => (field.isCollection ? jsonOf(field) : field.text());

function readCall(step: Field, { tool, args }: Fields<typeof CALL_KEYS>): ToolRef {
  const hasArgs = args !== undefined && args.value !== null;
  if (hasArgs && (!args.isCollection || Array.isArray(args.value)))
    args.fail("must be a map of names and values");
  return { name: (tool ?? step.fail('needs a "tool"')).name(), arguments: hasArgs ? jsonOf(args) : "{}" };
}

/** Lays a scenario out as the adapter would record it. */
class GraphBuilder {
  readonly nodes: ScenarioNode[] = [];
  readonly #ids = new Map<string, number>();

  step(step: Field): void {
    const keys = step.entries().map(([key]) => key);
    const speaker = SPEAKER_KEYS.find((key) => keys.includes(key));
    if (speaker) return this.#message(step, speaker);
    const fields = step.map([
      ...CALL_KEYS,
      ...ANSWER_KEYS,
      ...EXPECTATION_KEYS,
      "approvedBy",
      "released",
      ...SPEAKER_KEYS,
    ]);
    if (!fields.tool) step.fail(`needs one of ${SPEAKER_KEYS.join(", ")} or tool`);
    const call = this.call(step, fields, readExpectation(fields));
    const denied = fields.denied?.boolean() ?? false;
    const answers = [fields.result, fields.error, denied ? fields.denied : undefined].filter(
      (field) => field !== undefined,
    );
    answers[1]?.fail("is a second answer: give one of result, error and denied");
    const text = denied ? `Denied ${call.name}` : answers[0] ? textOrJson(answers[0]) : "";
    const notes = {
      approvedBy: fields.approvedBy?.name(),
      released: fields.released?.boolean() || undefined,
    };
    const content = answerContent(call, text, denied ? "denied" : fields.error ? "error" : "success", notes);
    this.#add({ content, inputs: [this.nodes.length - 1] }, fields.id);
  }

  call(step: Field, fields: Fields<typeof CALL_KEYS>, expectation: Expectation | undefined): ToolRef {
    const call = readCall(step, fields);
    this.#ask(fields, [call], { kind: "tool", name: call.name, args: call.arguments }, expectation);
    return call;
  }

  request(step: Field, expectation: Expectation): void {
    const fields = step.map(["url", "method", "body", "headers", "facts", ...COMMON_KEYS]);
    const url = (fields.url ?? step.fail('needs a "url"')).name();
    const method = fields.method?.name() ?? (fields.body ? "POST" : "GET");
    const headers = fields.headers?.entries().map(([name, value]): [string, string] => [name, value.text()]);
    const body = fields.body ? new TextEncoder().encode(textOrJson(fields.body)).buffer : null;
    let request: Request;
    try {
      request = new Request(url, { method, headers });
    } catch (error) {
      step.fail(`is not one that fetch would send: ${messageOf(error)}`);
    }
    this.#ask(fields, [], httpAction(request, body, []), expectation);
  }

  /** Adds the model's message that asks for `action`. */
  #ask(
    fields: Fields<typeof CALL_KEYS>,
    tools: ToolRef[],
    action: Action,
    expectation: Expectation | undefined,
  ): void {
    const agent = fields.agent?.name();
    const facts = [...agentFacts(agent), ...readFacts(fields.facts), ...(action.facts ?? [])];
    const check = expectation && { action: { ...action, facts }, expectation };
    this.#add({
      content: messageContent("llm", fields.text?.text() ?? "", agent, tools),
      inputs: this.#inputs(fields.inputs, true),
      check,
    });
  }

  #message(step: Field, speaker: keyof typeof SPEAKERS): void {
    const fields = step.map([speaker, ...COMMON_KEYS]);
    const text = (fields[speaker] as Field).text();
    const agent = fields.agent?.name() ?? UNNAMED_AGENT;
    const content =
      speaker === "unattributed"
        ? unattributedText(text, agent)
        : messageContent(SPEAKERS[speaker], text, agent);
    this.#add({ content, inputs: this.#inputs(fields.inputs, speaker === "assistant") }, fields.id);
  }

  #inputs(given: Field | undefined, readsHistory: boolean): number[] {
    if (!given) return readsHistory ? [...this.nodes.keys()] : [];
    const find = (id: string): number =>
      this.#ids.get(id) ?? given.fail(`names ${JSON.stringify(id)}, which is the id of no earlier step`);
    return [...new Set(given.texts().map(find))];
  }

  #add(node: ScenarioNode, id?: Field): void {
    if (id && this.#ids.has(id.name())) id.fail("is already the id of an earlier step");
    if (id) this.#ids.set(id.name(), this.nodes.length);
    this.nodes.push(node);
  }
}

/** A list among the steps stands for its own steps, so that an alias can bring in a shared history. */
function stepsOf(history: Field | undefined): Field[] {
  return (history?.list("a step") ?? []).flatMap((step) =>
    Array.isArray(step.value) ? stepsOf(step) : [step],
  );
}

export function readScenario(scenario: Field, defaults: SessionTerms): Scenario {
  const fields = scenario.map(["name", "history", "call", "request", ...EXPECTATION_KEYS, ...TERM_KEYS]);
  const { call, request } = fields;
  const builder = new GraphBuilder();
  for (const step of stepsOf(fields.history)) builder.step(step);
  const expectation = readExpectation(fields);
  if (call && request) request.fail('cannot go with a "call"; write two scenarios');
  if (!expectation) (call ?? request)?.fail('needs an "expect" beside it: allow, deny or ask');
  else if (call) builder.call(call, call.map(CALL_KEYS), expectation);
  else if (request) builder.request(request, expectation);
  else scenario.fail('with an "expect" needs a "call" or a "request"');
  if (!builder.nodes.some(({ check }) => check))
    scenario.fail('checks nothing: give it a "call" and an "expect"');
  return {
    name: fields.name?.name() ?? `scenario on line ${scenario.line}`,
    line: scenario.line,
    terms: readTerms(fields, defaults),
    nodes: builder.nodes,
  };
}
