import type { Decision } from "../engine/decision.js";
import type { Engine } from "../engine/engine.js";
import type { Credentials } from "../grants/credentials.js";
import type { EvidenceOption } from "../audit/evidence.js";
import type { Fact, Policy } from "../policy/types.js";
import {
  checkOptions,
  fieldsOf,
  has,
  invalidOption,
  isBoolean,
  isFunction,
  isName,
  isString,
  listOf,
  type OptionRules,
  oneOf,
} from "../lib/option-rules.js";

/**
 * A person's answer to the verdict "ask". The session's `approver` overrides `by`.
 *
 * @example
 * const answer: Answer = { approved: true, by: "finance" };
 */
export type Answer = boolean | { approved: boolean; by?: string };

/**
 * Who acts, under which policy, and who hears of its decisions. A malformed option throws before the body runs.
 *
 * @example
 * const options: SessionOptions = { id: "ticket-42", policy, strict: true, principal: "clerk" };
 */
export interface SessionOptions {
  /** A string is the path of a policy file. */
  policy: string | URL | Policy;
  /**
   * With an id the graph outlives the call, and the same id rejoins it. Without one it is dropped at the end,
   * so a checkpointed run is refused. Overlapping calls on one id must agree on policy, facts and principal.
   */
  id?: string;
  engine?: Engine;
  /** Default "local". A remote engine takes principal, roles and tenant from its authentication. */
  principal?: string;
  roles?: readonly string[];
  /** Default "default". */
  tenant?: string;
  /** An unverified label. It is hashed into every node, so marks hold only under the same entity. */
  entity?: string;
  /**
   * Whose name a tool's result has as its `agent` in `SentMessage`: the tool's, or that of the agent which ran it, as
   * policies written for SASY's ADK and Langroid adapters expect. Default "tool".
   */
  labelResults?: "tool" | "agent";
  /** Rows of `PolicyMetadata`. */
  facts?: readonly Fact[];
  /**
   * "observe" reports what would be denied or refused, and any failure of the guard, and lets the app go on.
   * Grants hold in both. Default "enforce".
   */
  mode?: "enforce" | "observe";
  /**
   * Whatever the session has read taints each later run, however the app carried the text, and a tool's body is
   * that tool's output from its start. Default false, unless the policy is one that needs it.
   */
  strict?: boolean;
  /**
   * Whom the app authenticated as the one who answers requests for approval. It overrides an answer's `by`, and is
   * what a policy sees as `Approver`. To resume someone else's run, leave `principal` theirs and name yourself here.
   */
  approver?: { id: string; roles?: readonly string[] };
  /**
   * For messages that come back without their marks, which are otherwise unattributed. "match" recognizes them by
   * content among what the session recorded. "adopt" also takes unknown ones at their word, for taint only.
   */
  history?: "match" | "adopt";
  /** Hears every decision. It cannot change one, and its errors become process warnings. */
  onDecision?: (decision: Decision) => void;
  /** Answers an `ask` verdict. Without it the run pauses if it has a checkpointer, or else the call is denied. */
  onAsk?: (request: Decision) => Answer | Promise<Answer>;
  /** Receives this session's evidence events, beside the sinks given to `configure`. */
  evidence?: EvidenceOption;
  /** Gets this session's tools their tokens. */
  credentials?: Credentials;
}

const isFact = (fact: unknown): boolean =>
  Array.isArray(fact) &&
  fact.length <= 3 &&
  isString(fact[0]) &&
  isString(fact[1]) &&
  (fact[2] === undefined || isString(fact[2]));

const isApprover = (value: unknown): boolean => {
  const { id, roles = [], ...others } = fieldsOf(value);
  return isName(id) && listOf(isName)(roles) && Object.keys(others).length === 0;
};

const isCompiled = has("evaluate");
const NAME = [isName, "a string that is not empty"] as const;
const FUNCTION = [isFunction, "a function"] as const;

const RULES: OptionRules<SessionOptions> = {
  policy: [
    (value) => isName(value) || value instanceof URL || isCompiled(value),
    "a path, a file URL or the result of compilePolicy()",
  ],
  id: NAME,
  engine: [has("bind"), "an engine, such as localEngine()"],
  principal: NAME,
  roles: [listOf(isName), "a list of role names"],
  tenant: NAME,
  entity: [isString, "a string"],
  labelResults: [oneOf("tool", "agent"), '"tool" or "agent"'],
  facts: [listOf(isFact), "a list of [relation, a] or [relation, a, b], all strings"],
  mode: [oneOf("enforce", "observe"), '"enforce" or "observe"'],
  strict: [isBoolean, "true or false"],
  approver: [isApprover, "{ id, roles? }, with a name and a list of role names"],
  history: [oneOf("match", "adopt"), '"match" or "adopt"'],
  onDecision: FUNCTION,
  onAsk: FUNCTION,
  evidence: [() => true, "a function or a list of them"],
  credentials: FUNCTION,
};

export function checkSessionOptions(options: SessionOptions): void {
  checkOptions("session", options, RULES);
  if (options.policy === undefined) throw invalidOption("session", "policy is required");
}

export function refuseClaimedIdentity(owner: string, engine: Engine, options: Partial<SessionOptions>): void {
  if (!engine.authenticates) return;
  const given = (["principal", "roles", "tenant"] as const).find((name) => options[name] !== undefined);
  if (given)
    throw invalidOption(owner, `a remote engine takes ${given} from its authentication; leave it out`);
}
