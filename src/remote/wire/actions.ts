import type { MessageInitShape } from "@bufbuild/protobuf";
import { EngineError } from "../../errors.js";
import type { Role } from "../../policy/graph-view.js";
import type { Action, Fact } from "../../policy/types.js";
import type {
  ActionSchema,
  PolicyMetadataFact,
  Action as WireAction,
} from "../generated/sasy/policy_engine_pb.js";

export function toFacts(facts: readonly Fact[] = []): { rel: string; a: string; b: string }[] {
  return facts.map(([rel, a, b = ""]) => ({ rel, a, b }));
}

export function fromFacts(facts: readonly PolicyMetadataFact[]): Fact[] {
  return facts.map(({ rel, a, b }) => [rel, a, b]);
}

export function toAction(action: Action): MessageInitShape<typeof ActionSchema> {
  const metadata = toFacts(action.facts);
  switch (action.kind) {
    case "tool":
      return {
        metadata,
        actionType: { case: "toolCall", value: { fnName: action.name, args: action.args } },
      };
    case "http": {
      const headers = action.headers.map(([key, value]) => ({ key, value }));
      return {
        metadata,
        actionType: { case: "httpRequest", value: { url: action.url, body: action.body, headers } },
      };
    }
    case "message": {
      const { text: content, agent, role, entity } = action;
      const toolCalls = action.tools.map((tool) => ({ fnName: tool.name, args: tool.arguments }));
      const value = { content, agent, agentRole: role, toolCalls, entity };
      return { metadata, actionType: { case: "sendMessage", value } };
    }
  }
}

/** The protocol gives a message's role as free text. Any other word is the role with the least trust. */
const ROLE_NAMES = new Map<string, Role>([
  ["system", "system"],
  ["user", "user"],
  ["llm", "llm"],
  ["assistant", "llm"],
]);

export function fromAction({ actionType, metadata }: WireAction): Action {
  const facts = fromFacts(metadata);
  switch (actionType.case) {
    case "toolCall":
      return { kind: "tool", name: actionType.value.fnName, args: actionType.value.args, facts };
    case "httpRequest": {
      const { url, body, headers } = actionType.value;
      return { kind: "http", url, body, headers: headers.map(({ key, value }) => [key, value]), facts };
    }
    case "sendMessage": {
      const { content, agent, agentRole, toolCalls, entity } = actionType.value;
      const role = ROLE_NAMES.get(agentRole.toLowerCase()) ?? "agent";
      const tools = toolCalls.map((call) => ({ name: call.fnName, arguments: call.args }));
      return { kind: "message", text: content, agent, role, tools, entity, facts };
    }
    default:
      throw new EngineError(
        "invalid_options",
        "An action must be a tool call, an HTTP request or a message.",
      );
  }
}
