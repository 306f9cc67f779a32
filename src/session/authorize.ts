import { randomUUID } from "node:crypto";
import type { Decision } from "../engine/decision.js";
import type { ProposedCall } from "../grants/authority.js";
import { type EvidenceFields, emitEvidence } from "../audit/evidence.js";
import { type Action, CALL_FACTS, type Fact, type Reason, type Ruling } from "../policy/types.js";
import { type PauseChannel, type Settlement, settleAsk } from "./approval.js";
import { approverFacts, awaitTurn, recallAnswers, rememberAnswer } from "./answers.js";
import { lostMarkAdvice } from "./denial.js";
import { notify } from "./listener.js";
import { isObserving, warnOf, warnOnce } from "./observe.js";
import { assertLive, fatal, type Scope } from "./scope.js";

export interface Proposal {
  tool: string;
  /** The arguments that the body would get, as JSON text. */
  json: string;
  /** The nodes that the policy sees as `Current`. */
  inputs: string[];
  implementation?: object | undefined;
  /** What the policy is told of the tool, besides who is calling it. */
  facts?: readonly Fact[] | undefined;
  /** The same when a paused call is resumed, and unique otherwise. */
  key?: string | undefined;
  pause?: PauseChannel | undefined;
  signal?: AbortSignal | undefined;
  /** Denies the call without asking anyone. */
  refusal?: Reason | undefined;
  /** Checked in place of a tool call. Grants do not meter it, and its caller applies any transforms. */
  request?: Action & { kind: "http" };
}

export interface Authorization {
  readonly decision: Decision;
  /** To be called when a body that was allowed has ended. */
  finish(outcome: "success" | "error" | "interrupted"): Promise<void> | undefined;
  /** To be called too if the body threw. Another attempt at an approved call then asks again. */
  noteFailure(): Promise<void>;
}

/** What the policy is told about who is calling. */
export function callFacts({ agent, authority }: Scope): readonly Fact[] {
  const granted = authority?.facts ?? [];
  return agent === undefined ? granted : [[CALL_FACTS.agent, agent], ...granted];
}

function refuse(decision: Decision, reason: Reason): void {
  decision.verdict = "deny";
  decision.proceed = false;
  decision.reasons = [reason];
  decision.suggestions = [];
}

function applyRuling(scope: Scope, proposal: Proposal, decision: Decision, ruling: Ruling): void {
  decision.verdict = ruling.verdict;
  decision.reasons = ruling.reasons;
  decision.suggestions = ruling.suggestions.concat(lostMarkAdvice(scope.session, ruling.reasons));
  decision.transforms = ruling.transforms;
  if (ruling.origins) decision.origins = ruling.origins;
  decision.proceed = ruling.verdict === "allow" || scope.session.options.mode === "observe";
  if (proposal.request) {
    decision.proceed ||= ruling.passthrough;
  } else if (ruling.verdict !== "deny" && ruling.transforms.length > 0) {
    const message =
      `The policy requires the transforms ${ruling.transforms.join(", ")}, which cannot be applied to a ` +
      "tool call. Remove that rule, or make the call an HTTP request";
    decision.reasons = [...ruling.reasons, { code: "transform_required", message }];
    decision.proceed = scope.session.options.mode === "observe";
  }
}

function tell(
  scope: Scope,
  decision: Decision,
  fields: { type: `tool.${string}` } & Record<string, unknown>,
): void {
  const { sinks, key, bound } = scope.session;
  const { id: decisionId, tool, agent, grantId } = decision;
  const call = {
    sessionId: key.id,
    tenant: key.tenant,
    principal: bound.principal,
    decisionId,
    tool,
    agent,
    grantId,
  };
  emitEvidence(sinks, { ...fields, ...call } as EvidenceFields);
}

function propose({ session, agent, authority }: Scope, { tool, json, inputs }: Proposal): Decision {
  const decision: Decision = {
    id: randomUUID(),
    sessionId: session.key.id,
    verdict: "deny",
    proceed: false,
    tool,
    args: JSON.parse(json),
    transforms: [],
    reasons: [],
    suggestions: [],
    inputs,
  };
  if (agent !== undefined) decision.agent = agent;
  if (authority) decision.grantId = authority.grantId;
  return decision;
}

/** Puts the call to the policy, and then to a person if the policy asks and no earlier answer covers it. */
async function consult(
  scope: Scope,
  proposal: Proposal,
  decision: Decision,
): Promise<Settlement | undefined> {
  const { session } = scope;
  const { tool, json, inputs, request } = proposal;
  const check = (more: readonly Fact[]): Promise<Ruling[]> => {
    const facts = [...callFacts(scope), ...(proposal.facts ?? []), ...more];
    const action: Action = request
      ? { ...request, facts: [...facts, ...(request.facts ?? [])] }
      : { kind: "tool", name: tool, args: json, facts };
    return session.bound.check(inputs, [action]);
  };
  const first = (await check([]))[0] as Ruling;
  const doubts = first.verdict === "allow" ? [] : (first.origins ?? []).filter(({ trusted }) => !trusted);
  const endTurn = doubts.length > 0 ? await awaitTurn(session, doubts) : undefined;
  try {
    const answers = doubts.length > 0 ? await recallAnswers(session, doubts) : [];
    applyRuling(
      scope,
      proposal,
      decision,
      answers.length > 0 ? ((await check(answers))[0] as Ruling) : first,
    );
    const mustAsk = decision.verdict === "ask" && !decision.proceed;
    // This call's own answer stands when the policy asks no more: it is neither run after a no, nor twice after a yes.
    const mayHaveAnswer = decision.proceed && (answers.length > 0 || proposal.pause?.isResumed === true);
    if (mustAsk ? !request && decision.transforms.length > 0 : !mayHaveAnswer) return undefined;
    const objection = async (): Promise<Reason | undefined> => {
      const facts = approverFacts(session);
      const ruling = facts && (await check([...answers, ...facts]))[0];
      return ruling?.verdict === "deny" ? { ...ruling.reasons[0]!, code: "approver_refused" } : undefined;
    };
    const settlement = await settleAsk(session, decision, { ...proposal, mustAsk, objection });
    if (!settlement) return undefined;
    const { approval, refusal, pause } = settlement;
    decision.verdict = "ask";
    decision.proceed = approval !== undefined && !refusal && !pause;
    if (refusal) decision.reasons = [...decision.reasons, refusal];
    if (!approval) return settlement;
    decision.approval = approval;
    // The advice to go and ask the user is spent once they have said no.
    if (!approval.approved && doubts.length > 0) decision.suggestions = [];
    await rememberAnswer(session, decision.origins ?? [], approval);
    return settlement;
  } finally {
    endTurn?.();
  }
}

/**
 * The one step between a proposed call and its body: grant, policy, approval, budget, evidence. A denial is a
 * decision. A failure is latched on the run and thrown. A pause for approval is thrown, but not latched.
 */
export async function authorize(scope: Scope, proposal: Proposal): Promise<Authorization> {
  assertLive(scope);
  const { session } = scope;
  const { tool, implementation, key, request } = proposal;
  const decision = propose(scope, proposal);
  const authority = request ? undefined : scope.authority;
  const call: ProposedCall = { tool, args: decision.args, implementation, key, tenant: session.key.tenant };
  const witnessed = session.sinks.length > 0 && !request;
  let settlement: Settlement | undefined;
  if (witnessed) tell(scope, decision, { type: "tool.proposed" });

  try {
    const refusal = proposal.refusal ?? (authority && (await authority.verify(call)));
    if (refusal) {
      refuse(decision, refusal);
      decision.proceed = isObserving(scope);
      if (decision.proceed) warnOnce(scope, refusal);
    } else {
      try {
        settlement = await consult(scope, proposal, decision);
      } catch (error) {
        // No ancestry is lost and no grant depends on this, so later calls are observed as usual.
        if (!session.observes) throw error;
        refuse(decision, warnOf(scope, error));
        decision.proceed = true;
      }
    }
    const overdrawn = decision.proceed && authority && (await authority.charge(call));
    if (overdrawn) refuse(decision, overdrawn);
    if (decision.verdict !== "allow" || !decision.proceed) {
      // An adapter records a denial's message next, and a remote engine can send both in one request.
      const beforeResolve = decision.verdict === "deny" && implementation !== undefined;
      await session.bound
        .saveDecision?.({ ...decision, id: settlement?.id ?? decision.id }, { beforeResolve })
        .catch((error: unknown) => {
          if (!session.observes) throw error;
          warnOf(scope, error);
        });
    }
  } catch (error) {
    throw fatal(scope, error);
  }

  Object.freeze(decision);
  authority?.observe(decision);
  if (witnessed) {
    const { verdict, proceed } = decision;
    const reasons = decision.reasons.map((reason) => reason.code);
    tell(scope, decision, {
      type: "tool.authorized",
      verdict,
      proceed,
      reasons,
      rules: decision.reasons.flatMap(({ rule }) => (rule ? [`${rule.file ?? "policy"}:${rule.line}`] : [])),
      approver: decision.approval?.by,
      policyVersion: session.policy.hash,
    });
  }
  notify(scope, decision);
  if (settlement?.pause) throw settlement.pause.error;

  const started = witnessed ? performance.now() : 0;
  const latching = async (write: () => Promise<void> | undefined): Promise<void> => {
    try {
      await write();
    } catch (error) {
      throw fatal(scope, error);
    }
  };
  const suspend = async (): Promise<void> => {
    await settlement?.suspend?.();
    await authority?.suspend(call);
  };
  return {
    decision,
    finish(outcome) {
      if (witnessed)
        tell(scope, decision, { type: "tool.executed", outcome, durationMs: performance.now() - started });
      if (outcome === "interrupted") return latching(suspend);
      // A body may go on after an abort, so its outcome is unknown.
      if (outcome === "error" && proposal.signal?.aborted) return undefined;
      return settlement && latching(() => settlement?.noteEnd?.(outcome));
    },
    noteFailure: () => latching(() => settlement?.noteFailure?.()),
  };
}
