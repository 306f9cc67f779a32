/** The types, relations and rules that every policy starts with. */

import type { Rule, Syntax } from "../datalog/ast.js";
import { generatorView } from "../datalog/generator.js";
import type { Generator, Parameter } from "../datalog/host.js";
import { parse } from "../datalog/parser.js";
import type { BuiltInRelation } from "../datalog/program.js";
import { Problems, Source } from "../datalog/source.js";
import { GENERATORS } from "./functors/index.js";
import { JSON_TEXT } from "./functors/json-text.js";
import { GRAPH_VIEWS } from "./graph-relations.js";
import { QUERY_VIEWS } from "./query-relations.js";
import { CALL_FACTS } from "./types.js";

export const DEPENDS_GATE = "CurrentDependsPolicyRelevant";
export const REACHABLE_GATE = "ReachableFromPolicyRelevant";

/** What SASY declares too. A policy cannot declare these names again. */
const STANDARD = `
.type AgentRole = Assistant {} | SystemRole {} | UserRole {} | AgentType {}
.type Message = [contents: symbol, tools_json: symbol, agent: symbol, agent_role: AgentRole,
                 entity: symbol, principal: symbol]
.type Action = SendAttempt {message: Message} | CallTool {fn_name: symbol, args: symbol}
             | HTTPRequest {url: symbol, body: symbol, headers_json: symbol}
.type EdgeDataRecord = [proximal: number, message_index: number]

.decl Edge(src: symbol, dst: symbol)
.decl EdgeData(src: symbol, dst: symbol, data: EdgeDataRecord)
.decl EdgePrincipal(src: symbol, dst: symbol, principal: symbol)
.decl EdgeEntity(src: symbol, dst: symbol, entity: symbol)
.decl SentMessage(id: symbol, message: Message)
.decl ToolResult(id: symbol, fn_name: symbol, args: symbol)
.decl MessageMetadata(id: symbol, metadata: symbol)
.decl Current, Principal, TenantId, Entity(id: symbol)
.decl Actions(idx: unsigned, action: Action)
.decl ActionMetadata(idx: unsigned, rel: symbol, a: symbol, b: symbol)
.decl PolicyMetadata(rel: symbol, a: symbol, b: symbol)
.decl PrincipalRole(principal: symbol, role: symbol)

.decl IsTool(action: Action, name: symbol) inline
IsTool(action, name) :- Actions(_, action), action = $CallTool(name, _).
.decl IsToolCall(action: Action) inline
IsToolCall(action) :- IsTool(action, _).
.decl QueriesHost(action: Action, host: symbol) inline
QueriesHost(action, host) :-
  Actions(_, action), action = $HTTPRequest(url, _, _), host = @url_host(url), host != "".
.decl HasPrincipal()
HasPrincipal() :- Principal(_).
.decl HasRole(role: symbol)
HasRole(role) :- Principal(principal), PrincipalRole(principal, role).

.decl ${DEPENDS_GATE}, ${REACHABLE_GATE}() inline
.decl CurrentDepends(id: symbol) inline
CurrentDepends(id) :- ${DEPENDS_GATE}(), _Ancestors(id).
.decl ReachableFrom(src: symbol, dst: symbol) inline
ReachableFrom(src, dst) :- ${REACHABLE_GATE}(), CurrentDepends(src), CurrentDepends(dst), _Path(src, dst).
.decl ToolResultFieldName(name: symbol)
.decl ToolResultField(tool: symbol, field: symbol, value: symbol) inline
ToolResultField(tool, field, value) :- CurrentDepends(id), _ResultField(id, tool, field, value).
.decl UnattributedInput(id: symbol) inline
UnattributedInput(id) :- _Unattributed(id), Ancestor(id).
.decl DependsOnUnattributedInput()
DependsOnUnattributedInput() :- UnattributedInput(_).
.decl UnattributedInputOrigin(id: symbol, origin: symbol)
UnattributedInputOrigin(id, origin) :-
  UnattributedInput(id), Contents(id, text), origin = @json_get_str(text, "origin"), origin != "".

.decl IsAuthorized, Unauthorized, Authorized, AllowPassthrough, DenyUnauthorized(idx: unsigned)
.decl DenialReason(idx: unsigned, kind: symbol, reason: symbol, suggestion: symbol)
.decl ApplyTransform(idx: unsigned, transform_id: symbol)
Unauthorized(idx) :- DenialReason(idx, "block", _, _).
Authorized(idx) :- HasPrincipal(), IsAuthorized(idx), !Unauthorized(idx).

.decl _Ancestors, _UnreleasedAncestors, _Unattributed, _FromUser(id: symbol)
.decl _Path, _RecordedPath, _AddedEdge, _Detour(src: symbol, dst: symbol)
.decl _Inputs, _LastInput(id: symbol, list: number)
.decl _EarlierInputs(list: number, earlier: number)
.decl _Lists, _UnreleasedLists(list: number)
.decl _ResultField(id: symbol, tool: symbol, field: symbol, value: symbol)
_ResultField(id, tool, field, value) :-
  ToolResult(id, tool, _), Contents(id, text), ToolResultFieldName(field),
  value = @json_get_str(text, field), value != "".
`;

/** Forebear's own. A policy that declares one of these names gets its own relation instead. */
const ADDITIONS = `
.decl Call(idx: unsigned, tool: symbol) inline
Call(idx, tool) :- Actions(idx, $CallTool(tool, _)).
.decl CallArgs(idx: unsigned, json: symbol) inline
CallArgs(idx, json) :- Actions(idx, $CallTool(_, json)).
.decl Request(idx: unsigned, url: symbol) inline
Request(idx, url) :- Actions(idx, $HTTPRequest(url, _, _)).

.decl Contents(id: symbol, text: symbol)
.decl ToolOutput(id: symbol, name: symbol)
.decl ApprovedBy(id: symbol, who: symbol)
.decl Released, Ancestor(id: symbol)
Ancestor(id) :- CurrentDepends(id); Current(id).
.decl UserInput, UnreleasedDepends(id: symbol) inline
UserInput(id) :- _FromUser(id), Ancestor(id).
UnreleasedDepends(id) :- ${DEPENDS_GATE}(), _UnreleasedAncestors(id).

.decl Origin(idx: unsigned, path: symbol, value: symbol, id: symbol, author: symbol, trust: symbol)
.decl OriginReason(idx: unsigned, path: symbol, value: symbol, reason: symbol)
.decl Approver, ApproverRole(name: symbol) inline
Approver(name) :- ActionMetadata(_, "${CALL_FACTS.approver}", name, _).
ApproverRole(name) :- ActionMetadata(_, "${CALL_FACTS.approverRole}", name, _).

.decl CurrentAgent, GrantTool(name: symbol) inline
CurrentAgent(name) :- ActionMetadata(_, "${CALL_FACTS.agent}", name, _).
GrantTool(name) :- ActionMetadata(_, "${CALL_FACTS.grantTool}", name, _).
.decl CurrentGrant(id: symbol) inline
CurrentGrant(id) :- ActionMetadata(_, "${CALL_FACTS.grant}", id, _).
.decl GrantField(name: symbol, value: symbol) inline
GrantField(name, value) :- ActionMetadata(_, "${CALL_FACTS.grantField}", name, value).
.decl GrantDepth(depth: number)
GrantDepth(to_number(depth)) :- ActionMetadata(_, "${CALL_FACTS.grant}", _, depth).
GrantDepth(0) :- !CurrentGrant(_).
`;

/** Ancestors by a walk over input lists. They share their cells, so that takes n steps where the edges take n²/2. */
const walk = (ancestors: string, lists: string, passable: string): string[] => [
  `${ancestors}(id) :- _LastInput(id, list), ${lists}(list).
   ${ancestors}(id) :- (Current(next); ${ancestors}(next)), ${passable}, _AddedEdge(id, next).`,
  `${lists}(list) :- (Current(next); ${ancestors}(next)), ${passable}, _Inputs(next, list).
   ${lists}(list) :- ${lists}(longer), _EarlierInputs(longer, list).`,
];

/**
 * The graph's own index of ancestors knows nothing of rows that a policy adds. Each of these definitions takes the
 * place of the usual one in a policy that has rules for a relation that it `follows`.
 */
const DEFINED_BY_EDGES = [
  { follows: ["Edge", "Current"], texts: walk("_Ancestors", "_Lists", "true") },
  {
    follows: ["Edge", "Current", "Released"],
    texts: walk("_UnreleasedAncestors", "_UnreleasedLists", "!Released(next)"),
  },
  {
    follows: ["Edge"],
    texts: [
      `_Path(src, dst) :- SentMessage(src, _), SentMessage(dst, _), _RecordedPath(src, dst).
       _Path(src, dst) :- _Detour(first, last),
         (src = first; SentMessage(src, _), _RecordedPath(src, first)),
         (dst = last; SentMessage(dst, _), _RecordedPath(last, dst)).`,
      // A path that starts and ends with an added edge.
      `_Detour(first, last) :- _AddedEdge(first, last).
       _Detour(first, last) :- _Detour(first, via), _AddedEdge(next, last), (via = next; _RecordedPath(via, next)).`,
      "UserInput(id) :- _FromUser(id), Ancestor(id), !_AddedEdge(_, id).",
    ],
  },
];

/** Built-in text takes offsets below zero. */
const BASE_OFFSET = -1_000_000;

function parseBuiltIn(text: string): Syntax {
  const problems = new Problems(new Source(text));
  const syntax = parse(problems, BASE_OFFSET);
  problems.throwIfAny();
  return syntax;
}

/** Declares a generator, and for `JsonX(json, path, ...)` the short forms `ArgX` and `ResultX`. */
function declareGenerator(
  name: string,
  { inputs, outputs }: Generator,
  required: Map<string, Map<number, Parameter>>,
): string {
  const readsPath = name.startsWith("Json") && inputs.length === 2 && inputs[0] === JSON_TEXT;
  const numbered = (stem: string, index: number): string => (index === 0 ? stem : `${stem}${index + 1}`);
  const inputColumns = inputs.map(
    (type, index) =>
      `${readsPath ? ["json", "path"][index] : numbered("text", index)}: ${typeof type === "string" ? type : "symbol"}`,
  );
  const outputColumns = outputs.map((type, index) => `${numbered("value", index)}: ${type}`);
  required.set(name, new Map(inputs.entries()));
  let text = `.decl ${name}(${[...inputColumns, ...outputColumns].join()})\n`;
  if (!readsPath) return text;
  const rest = ["path", ...outputs.map((_, index) => numbered("value", index))].join();
  const suffix = name.slice("Json".length);
  for (const [short, owner, source] of [
    [suffix === "Has" ? "HasArg" : `Arg${suffix}`, "idx: unsigned", "CallArgs"],
    [`Result${suffix}`, "id: symbol", "Contents"],
  ] as const) {
    required.set(short, new Map([[1, inputs[1]!]]));
    text += `.decl ${short}(${[owner, "path: symbol", ...outputColumns].join()}) inline\n`;
    text += `${short}(owner, ${rest}) :- ${source}(owner, json), ${name}(json, ${rest}).\n`;
  }
  return text;
}

interface Prelude {
  types: Syntax["types"];
  relations: ReadonlyMap<string, BuiltInRelation>;
}

function buildPrelude(): Prelude {
  const required = new Map<string, Map<number, Parameter>>();
  for (const name of ["_Path", "_RecordedPath"])
    required.set(name, new Map((["symbol", "symbol"] as const).entries()));
  required.set("_LastInput", new Map([[1, "number"]]));
  required.set("_EarlierInputs", new Map([[0, "number"]]));
  required.set("_Inputs", new Map([[0, "symbol"]]));
  const generators = Object.entries(GENERATORS).map(([name, generator]) =>
    declareGenerator(name, generator, required),
  );
  const standard = parseBuiltIn(STANDARD);
  const relations = new Map<string, BuiltInRelation>();
  for (const syntax of [standard, parseBuiltIn(ADDITIONS + generators.join(""))]) {
    for (const declaration of syntax.relations) {
      const { name } = declaration;
      const generator = GENERATORS[name];
      relations.set(name, {
        declaration,
        visibility: name.startsWith("_") ? "hidden" : syntax === standard ? "reserved" : "yielding",
        rules: syntax.rules.filter(({ head }) => head.name === name),
        view: generator ? generatorView(generator) : (GRAPH_VIEWS[name] ?? QUERY_VIEWS[name]),
        inputs: required.get(name),
      });
    }
  }
  return { types: standard.types, relations };
}

let built: Prelude | undefined;

/** The prelude, with ancestry defined by rules where the policy adds to what it is made of. */
export function preludeFor(policy: Syntax): Prelude {
  const usual = (built ??= buildPrelude());
  const isExtended = (name: string): boolean =>
    policy.rules.some(({ head }) => head.name === name) && !policy.relations.some((own) => own.name === name);
  const replaced = DEFINED_BY_EDGES.filter(({ follows }) => follows.some(isExtended));
  if (replaced.length === 0) return usual;
  const relations = new Map(usual.relations);
  for (const text of replaced.flatMap(({ texts }) => texts)) {
    const { rules } = parseBuiltIn(text);
    const { name } = rules[0]!.head;
    const { declaration, visibility } = relations.get(name)!;
    relations.set(name, { declaration, visibility, rules });
  }
  if (isExtended("Edge")) {
    const { rules } = parseBuiltIn("Edge(src, dst) :- _AddedEdge(src, dst).");
    relations.set("Edge", { ...relations.get("Edge")!, rules, additions: "_AddedEdge" });
  }
  return { ...usual, relations };
}

/** A gate without rules is open, and the gate of `ReachableFrom` opens that of `CurrentDepends`. */
export function gateRules(authored: readonly Rule[]): Rule[] {
  const isAuthored = (gate: string): boolean => authored.some(({ head }) => head.name === gate);
  const open = [DEPENDS_GATE, REACHABLE_GATE].filter((gate) => !isAuthored(gate));
  const text =
    open.length > 0
      ? open.map((gate) => `${gate}().`).join(" ")
      : `${DEPENDS_GATE}() :- ${REACHABLE_GATE}().`;
  return parseBuiltIn(text).rules;
}
