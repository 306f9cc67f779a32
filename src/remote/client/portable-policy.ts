/** Rewrites a policy for an engine that has only SASY's built-in relations and functors. */

import { PolicyError } from "../../errors.js";
import { CALL_FACTS, type Policy } from "../../policy/types.js";

/** A hash of a client's policy and facts. It is bound as `PolicyMetadata` and sent again with each check. */
export const TERMS_FACT = "forebear.terms";
export const REBOUND_REASON = "The session is bound to the terms of another Forebear client";

/** Such an engine keeps one binding per session, so this is how a client learns that its own was replaced. */
const REBOUND_RULE = `DenialReason(idx, "block", "${REBOUND_REASON}", "") :-
  ActionMetadata(idx, "${TERMS_FACT}", terms, _), !PolicyMetadata("${TERMS_FACT}", terms, _).`;

/** The built-in rule reads only the key `provenance`, which misses the envelope that LangChain adapters write. */
const UNATTRIBUTED_RULE = "UnattributedInput(id) :- ForebearAncestor(id), ForebearUnattributed(id).";

const note = (name: string): string =>
  `MessageMetadata(id, metadata), @json_object_has_key(metadata, "forebear", "${name}") = 1`;

const provenance = (key: string): string =>
  `SentMessage(id, msg), @json_get_str(msg.contents, "${key}") = "unattributed external input"`;

/** Definitions use these in place of each other, since a policy may declare any addition's name for itself. */
const HELPERS: Record<string, string> = {
  ForebearAncestor: `.decl ForebearAncestor(id: symbol)
ForebearAncestor(id) :- Current(id).
ForebearAncestor(id) :- CurrentDepends(id).`,
  ForebearUnattributed: `.decl ForebearUnattributed(id: symbol)
ForebearUnattributed(id) :- ${provenance("provenance")}.
ForebearUnattributed(id) :- ${provenance("s:provenance")}.`,
  ForebearReleased: `.decl ForebearReleased(id: symbol)
ForebearReleased(id) :- ${note("released")}.`,
};

/**
 * Each gives the same rows as the built-in relation. The typed readers (`ArgString` and its kin) have no entry:
 * SASY's JSON functors misread escapes and cannot tell a missing value from an empty one.
 */
export const PORTABLE_RELATIONS: Readonly<Record<string, string>> = {
  Call: `.decl Call(idx: unsigned, tool: symbol)
Call(idx, tool) :- Actions(idx, a), a = $CallTool(tool, _).`,
  CallArgs: `.decl CallArgs(idx: unsigned, json: symbol)
CallArgs(idx, args) :- Actions(idx, a), a = $CallTool(_, args).`,
  Request: `.decl Request(idx: unsigned, url: symbol)
Request(idx, address) :- Actions(idx, a), a = $HTTPRequest(address, _, _).`,
  Contents: `.decl Contents(id: symbol, text: symbol)
Contents(id, msg.contents) :- SentMessage(id, msg).`,
  ToolOutput: `.decl ToolOutput(id: symbol, name: symbol)
ToolOutput(id, name) :- ToolResult(id, name, _).
ToolOutput(id, name) :- ${note("output")}, name = @json_get_str_path(metadata, "forebear.output").`,
  ApprovedBy: `.decl ApprovedBy(id: symbol, who: symbol)
ApprovedBy(id, who) :- ${note("approvedBy")}, who = @json_get_str_path(metadata, "forebear.approvedBy").`,
  Released: `.decl Released(id: symbol)
Released(id) :- ForebearReleased(id).`,
  Ancestor: `.decl Ancestor(id: symbol)
Ancestor(id) :- ForebearAncestor(id).`,
  UserInput: `.decl UserInput(id: symbol)
UserInput(id) :-
  ForebearAncestor(id), SentMessage(id, msg), msg.agent_role = $UserRole(), !Edge(_, id), !ForebearUnattributed(id).`,
  UnreleasedDepends: `.decl UnreleasedDepends(id: symbol)
UnreleasedDepends(id) :- Current(next), !ForebearReleased(next), Edge(id, next), CurrentDepends(id).
UnreleasedDepends(id) :- UnreleasedDepends(next), !ForebearReleased(next), Edge(id, next).`,
  CurrentAgent: `.decl CurrentAgent(name: symbol)
CurrentAgent(name) :- ActionMetadata(_, "${CALL_FACTS.agent}", name, _).`,
  CurrentGrant: `.decl CurrentGrant(id: symbol)
CurrentGrant(id) :- ActionMetadata(_, "${CALL_FACTS.grant}", id, _).`,
  GrantTool: `.decl GrantTool(name: symbol)
GrantTool(name) :- ActionMetadata(_, "${CALL_FACTS.grantTool}", name, _).`,
  GrantField: `.decl GrantField(name: symbol, value: symbol)
GrantField(name, value) :- ActionMetadata(_, "${CALL_FACTS.grantField}", name, value).`,
  GrantDepth: `.decl GrantDepth(depth: number)
GrantDepth(to_number(depth)) :- ActionMetadata(_, "${CALL_FACTS.grant}", _, depth).
GrantDepth(0) :- !ActionMetadata(_, "${CALL_FACTS.grant}", _, _).`,
};

/** Throws a `PolicyError` that names each addition with no exact definition in plain Datalog. */
export function portableSource({ source, extensions, customFunctors }: Policy): string {
  const missing = [
    ...extensions.filter((name) => !Object.hasOwn(PORTABLE_RELATIONS, name)),
    ...customFunctors.map((name) => `@${name}`),
  ];
  if (missing.length > 0) {
    throw new PolicyError(
      "unsupported",
      `This engine speaks only SASY's protocol, so it cannot run what the policy uses: ${missing.join(", ")}. ` +
        "Write those rules with SASY's built-in relations and functors, or use `forebear serve`.",
    );
  }
  const rules = [
    ...extensions.map((name) => PORTABLE_RELATIONS[name]),
    ...(source.includes("UnattributedInput") ? [UNATTRIBUTED_RULE] : []),
    REBOUND_RULE,
  ].join("\n\n");
  const helpers = Object.entries(HELPERS).flatMap(([name, text]) => (rules.includes(name) ? [text] : []));
  // The blank line keeps an annotation at the end of the source from attaching to an added rule.
  return [source, ...helpers, `${rules}\n`].join("\n\n");
}
