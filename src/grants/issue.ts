import { createHash, randomUUID } from "node:crypto";
import { emitEvidence } from "../audit/evidence.js";
import type { Grant, GrantedTool, GrantStatus } from "./grant.js";
import { invalidGrant } from "./invalid.js";
import { type GrantSurroundings, LiveGrant } from "./live-grant.js";
import { assertNarrows } from "./narrow.js";
import { encodeGrant, keys, loadGrant, toCents, toUnits } from "./stored.js";

const DEFAULT_TOOL_CALLS = 25;
const DEFAULT_TTL_SECONDS = 600;

/** The call that delegates. */
interface Delegation extends GrantSurroundings {
  /** The same when that call is resumed or its run is continued, and unique otherwise. */
  callKey: string;
  delegate: string;
  parentRunId: string;
  subject: string;
  policyVersion: string;
}

function grantIdFor(...parts: (string | undefined)[]): string {
  return `dg_${createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 24)}`;
}

function grantTools(delegation: Delegation, isBudgeted: boolean): GrantedTool[] {
  const { request, parent } = delegation;
  return [...request.tools].map(([name, { constrained, delegates }]) => {
    const declared = delegation.registry().get(name);
    const { audience, scope } = parent?.tools.get(name) ?? declared ?? {};
    if (isBudgeted && !delegates && declared?.costCents === undefined) {
      throw invalidGrant(
        "maxSpendCents",
        `needs a price for the tool ${name}; declare its costCents in configure({ tools })`,
      );
    }
    if (request.audience && !delegates && (audience === undefined || !request.audience.includes(audience))) {
      throw invalidGrant(
        "audience",
        `does not cover the tool ${name}; see its audience in configure({ tools })`,
      );
    }
    return { name, audience, scope, constrained };
  });
}

function draft(delegation: Delegation): Grant {
  const { request, home, callKey, delegate, policyVersion } = delegation;
  const parent = delegation.parent?.grant;
  const maxSpendCents = request.maxSpendCents ?? parent?.maxSpendCents;
  const tools = grantTools(delegation, maxSpendCents !== undefined);
  const now = Date.now();
  const expiresAt = now + (request.ttlSeconds ?? DEFAULT_TTL_SECONDS) * 1000;
  // Under a retried parent the call must find its earlier grant, or it would get new budgets and outlive a revocation.
  const firstParentId = delegation.parent?.original.grantId;
  return {
    grantId: grantIdFor(home.session.tenant, home.session.id, firstParentId, delegate, callKey),
    parentRunId: delegation.parentRunId,
    childRunId: randomUUID(),
    delegate,
    depth: (parent?.depth ?? 0) + 1,
    subject: parent?.subject ?? delegation.subject,
    tenant: home.session.tenant,
    audience: [...new Set(tools.flatMap(({ audience }) => audience ?? []))],
    tools,
    resources: request.resources,
    maxToolCalls: request.maxToolCalls ?? DEFAULT_TOOL_CALLS,
    maxSpendCents,
    issuedAt: new Date(now).toISOString(),
    expiresAt: new Date(Math.min(expiresAt, parent ? Date.parse(parent.expiresAt) : Infinity)).toISOString(),
    mayRedelegate: request.mayRedelegate,
    policyVersion,
  };
}

function termsOf({
  toolCalls: _calls,
  spentCents: _cents,
  closed: _closed,
  denied: _denied,
  ...grant
}: GrantStatus): Grant {
  return grant;
}

/** The child of a continued run picks up from its checkpoint, so it gets the same terms and only what is left. */
function remainderOf(status: GrantStatus): Grant {
  const { grantId, maxToolCalls, toolCalls, maxSpendCents, spentCents } = status;
  return {
    ...termsOf(status),
    grantId: grantIdFor(grantId),
    retryOf: grantId,
    childRunId: randomUUID(),
    issuedAt: new Date().toISOString(),
    maxToolCalls: maxToolCalls - toolCalls,
    maxSpendCents:
      maxSpendCents === undefined
        ? undefined
        : toCents(toUnits(maxSpendCents, Math.floor) - toUnits(spentCents, Math.ceil)),
  };
}

/** Puts a grant under its present parent, which after a retry is a new grant with smaller budgets. */
function placeUnder(parent: Grant | undefined, grant: Grant): Grant {
  if (!parent) return grant;
  const { maxToolCalls, maxSpendCents } = grant;
  return {
    ...grant,
    parentGrantId: parent.grantId,
    parentRunId: parent.childRunId,
    maxToolCalls: Math.min(maxToolCalls, parent.maxToolCalls),
    maxSpendCents:
      maxSpendCents === undefined ? undefined : Math.min(maxSpendCents, parent.maxSpendCents ?? Infinity),
  };
}

function announce(grant: Grant, { home, sinks }: Delegation): void {
  const { grantId, tenant, parentGrantId, parentRunId, childRunId, delegate, subject, depth, policyVersion } =
    grant;
  const { audience, maxToolCalls, maxSpendCents, expiresAt, mayRedelegate } = grant;
  const common = { sessionId: home.session.id, tenant, grantId };
  emitEvidence(sinks, {
    type: "delegation.created",
    ...common,
    parentGrantId,
    parentRunId,
    childRunId,
    delegate,
    subject,
    depth,
    policyVersion,
  });
  const tools = grant.tools.map(({ name }) => name);
  const resources = grant.resources.map(({ path }) => path);
  emitEvidence(sinks, {
    type: "delegation.scope",
    ...common,
    tools,
    audience,
    resources,
    maxToolCalls,
    maxSpendCents,
    expiresAt,
    mayRedelegate,
  });
}

/**
 * Issues the grant of one delegating call. If that call has been here before, what it gets depends on its last
 * grant: an open or revoked one comes back as it is, whatever is asked for this time; a failed or cancelled one
 * is retried; and after a completed one, as in time travel, the call starts afresh.
 */
export async function issueGrant(delegation: Delegation): Promise<LiveGrant> {
  const { parent, request, home } = delegation;
  if (parent) assertNarrows(request, parent);
  const fresh = placeUnder(parent?.grant, draft(delegation));
  let grant = fresh;
  let original = fresh;
  let last: GrantStatus | undefined;
  while (
    (await home.ledger.claim(home.session, keys.grant(grant.grantId), encodeGrant(grant))) !== undefined
  ) {
    last = await loadGrant(home, grant.grantId);
    if (last.retryOf === undefined) original = termsOf(last);
    const reason = last.closed?.reason;
    if (reason === undefined || reason === "revoked")
      return new LiveGrant(termsOf(last), original, delegation);
    if (reason === "task_complete") grant = original = { ...fresh, grantId: grantIdFor(last.grantId) };
    else grant = placeUnder(parent?.grant, remainderOf(last));
  }
  announce(grant, delegation);
  const issued = new LiveGrant(grant, original, delegation);
  if (last) issued.follow(last);
  return issued;
}
