import type { Diagnostic } from "../errors.js";
import type { GraphNode, GraphView, Role, ToolRef } from "./graph-view.js";

/**
 * A row of `PolicyMetadata` or `ActionMetadata`.
 *
 * @example
 * const limit: Fact = ["limit", "wire", "500"];
 */
export type Fact = readonly [rel: string, a: string, b?: string];

/** The `ActionMetadata` rows by which a session tells the policy who is calling. */
export const CALL_FACTS = {
  /** a = name of the calling agent. */
  agent: "forebear.agent",
  /** a = id of the current grant, b = its depth in decimal, from 1. */
  grant: "forebear.grant",
  /** a = a tool that the current grant allows. */
  grantTool: "forebear.grant_tool",
  /** a = a field of the current grant (`subject`, `audience`, ...), b = its value. */
  grantField: "forebear.grant_field",
  /** a = the `key` of an origin whose value a person has approved. */
  approved: "forebear.approved",
  /** a = the `key` of an origin whose value a person has rejected. */
  rejected: "forebear.rejected",
  /** a = who approves the call, or "" if the app has not said. */
  approver: "forebear.approver",
  /** a = a role of that person. */
  approverRole: "forebear.approver_role",
  /** a, b = the hashes of the description and the schema of a tool that is pinned. */
  definition: "forebear.definition",
} as const;

/** What a policy is asked about. A tool's `args` are JSON text. */
export type Action = (
  | { kind: "tool"; name: string; args: string }
  | { kind: "http"; url: string; body: string; headers: readonly (readonly [string, string])[] }
  | { kind: "message"; text: string; agent: string; role: Role; tools: readonly ToolRef[]; entity?: string }
) & { facts?: readonly Fact[] };

/**
 * Where a rule starts, in the file that states it. Lines count from 1.
 *
 * @example
 * const rule: RuleLocation | undefined = decision.reasons[0]?.rule;
 * if (rule) console.log(`${rule.file ?? "policy"}:${rule.line}`);
 */
export interface RuleLocation {
  file?: string;
  line: number;
}

/**
 * An ancestor that made a rule fire.
 *
 * @example
 * for (const { tool, node } of decision.reasons[0]?.causes ?? []) console.log(`because of ${tool ?? node}`);
 */
export interface Cause {
  node: string;
  /** The tool that it answers, if any. */
  tool?: string;
  /** Node ids from `node` to an input of the call, both included. */
  path: string[];
}

/**
 * Why a call was denied or needs approval. Only `message` is shown to the model.
 *
 * @example
 * for (const { code, message } of decision.reasons) console.log(`${code}: ${message}`);
 */
export interface Reason {
  /** From a policy: `denylisted`, `ask`, `unreadable`, `not_allowlisted` or `not_authenticated`. */
  code: string;
  message: string;
  rule?: RuleLocation;
  causes?: Cause[];
  /** With `not_allowlisted`: the allow rules that concern this tool. */
  allowRules?: RuleLocation[];
}

/**
 * Where a value that carries authority first appeared, and whether that is reason to trust it. `value`, `author`
 * and `excerpt` may be an attacker's text: show them as text, and to no model.
 *
 * @example
 * for (const { reason, value, excerpt } of decision.origins?.filter(({ trusted }) => !trusted) ?? [])
 *   console.log(`${reason}: ${value}\n  ${excerpt ?? ""}`);
 */
export interface Origin {
  /** The argument, as the policy names it. */
  path: string;
  value: string;
  /** As the policy gives it. With "call", `value` is all the arguments, as JSON. */
  kind: string;
  /** The message. Absent if the model made the value up, or it is in an own domain or folder. */
  node?: string;
  /** The tool that the message answers. */
  tool?: string;
  /** "user", "app", an address, a host or a file. Absent if the policy does not say who wrote there. */
  author?: string;
  trusted: boolean;
  /** On whose word it is trusted. "named" is a site, sender or file that the user pointed to. */
  trust: "user" | "app" | "own" | "named" | "approved" | "none" | "rejected";
  /** The text around the value. */
  excerpt?: string;
  /** All this in a sentence that a model may see. */
  reason: string;
  /** Names this value in this use. A person's answer is remembered under it. */
  key: string;
}

/** A policy's answer for one action. */
export interface Ruling {
  verdict: "allow" | "deny" | "ask";
  reasons: Reason[];
  suggestions: string[];
  transforms: string[];
  /** `AllowPassthrough` holds. */
  passthrough: boolean;
  /** Of each value that was judged, if the policy uses `Origin`. */
  origins?: Origin[];
}

/** What holds for every check of a session. Pass the same object each time: rows built from it are cached. */
export interface PolicyContext {
  readonly principal: string | undefined;
  readonly roles: readonly string[];
  readonly tenant: string;
  readonly entity: string | undefined;
  readonly facts: readonly Fact[];
}

export interface PolicyQuery {
  graph: GraphView;
  context: PolicyContext;
  current: readonly GraphNode[];
  actions: readonly Action[];
  /** Lowers the policy's own limit on evaluation time. */
  timeoutMs?: number;
  /** Called for each rule in `Policy.rules` that holds for this query. Slow: for coverage reports. */
  onRuleFired?: (rule: RuleLocation) => void;
}

/** What a policy says of the definitions of tools. */
export interface ToolPins {
  /** The pins of each tool that has any. */
  readonly pins: ReadonlyMap<string, readonly string[]>;
  /** A tool whose name starts with one of these, and that has no pin, was described by an outsider. */
  readonly untrustedPrefixes: readonly string[];
}

/**
 * A compiled policy. Immutable, and safe to share between sessions.
 *
 * @example
 * const policy: Policy = await loadPolicy("policy.dl");
 * for (const { file, line, message } of policy.warnings) console.warn(`${file}:${line}: ${message}`);
 */
export interface Policy {
  /** The text with its includes expanded. It compiles to the same policy without reading a file. */
  readonly source: string;
  /** SHA-256 of `source`, in hex. */
  readonly hash: string;
  /** Ways in which the policy may be more open than it looks. Computed on first use. */
  readonly warnings: readonly Diagnostic[];
  /** The allow, deny, ask and transform rules that the author wrote or included. */
  readonly rules: readonly (RuleLocation & { kind: "allow" | "deny" | "ask" | "transform" })[];
  /** Names of the relations and functors beyond SASY's that the policy uses and does not declare. */
  readonly extensions: readonly string[];
  /** Names of the custom functors that it calls. */
  readonly customFunctors: readonly string[];
  /** Its rules assume a strict session, so sessions under it are strict. */
  readonly strict?: boolean;
  /** Undefined unless it includes "forebear/tool-pins.dl". */
  readonly toolPins?: ToolPins | undefined;
  /** Where a line of `source` was written. */
  locate(sourceLine: number): RuleLocation;
  /** One ruling per action. Throws `PolicyError` if evaluation fails or exceeds a limit. */
  evaluate(query: PolicyQuery): Ruling[];
}
