import { randomUUID } from "node:crypto";
import { isGraphBubbleUp, isParentCommand } from "@langchain/langgraph";
import { GrantError } from "../../errors.js";
import type { EvidenceSink } from "../../audit/evidence.js";
import type { DeniedCall } from "../../grants/grant.js";
import { issueGrant } from "../../grants/issue.js";
import type { LiveGrant } from "../../grants/live-grant.js";
import type { Catalog, CheckedRequest } from "../../grants/request.js";
import { configuration } from "../../session/config.js";
import { currentScope, fatal, inScope, type Scope } from "../../session/scope.js";

/** The sinks of each grant whose child is running in this process, for a revocation from outside its session. */
export const runningGrants = new Map<string, readonly EvidenceSink[]>();

const runIds = new WeakMap<object, string>();

/** A top-level run and its sub-runs share one latch. */
function runIdOf({ latch, session }: Scope): string {
  const run = latch ?? session;
  if (!runIds.has(run)) runIds.set(run, randomUUID());
  return runIds.get(run) as string;
}

/** Only `delegate` puts an authority in a scope. */
export const grantOf = (scope: Scope | undefined): LiveGrant | undefined =>
  scope?.authority as LiveGrant | undefined;

/** A refusal is the delegating tool's error. A failure of the ledger stops the run. */
export async function openGrant(
  scope: Scope,
  call: { delegate: string; callKey: string; request: CheckedRequest; catalog: Catalog },
): Promise<LiveGrant> {
  const { session } = scope;
  const parent = grantOf(scope);
  try {
    return await issueGrant({
      ...call,
      parent,
      // One spend must cover the whole lineage, so a nested session's grants stay with their ancestors.
      home: parent?.home ?? { ledger: session.requireLedger("Delegation"), session: session.key },
      parentRunId: runIdOf(scope),
      subject: session.bound.principal ?? "unknown",
      policyVersion: session.policy.hash,
      sinks: session.sinks,
      registry: () => configuration.registry,
      isKnownTool: (name) => call.catalog.byName.has(name),
    });
  } catch (error) {
    throw error instanceof GrantError ? error : fatal(scope, error);
  }
}

type Outcome<T> = ({ answer: T } | { error: unknown }) & { denied: DeniedCall[] };

/**
 * Runs `child` under `grant` and closes the grant however it ends. Only a pause leaves the grant open, and is
 * thrown. A command for the parent's graph is no pause: it would write to the parent's state.
 */
export async function runUnder<T>(
  grant: LiveGrant,
  signal: AbortSignal | undefined,
  child: () => Promise<T>,
): Promise<Outcome<T>> {
  const scope = currentScope() as Scope;
  // The child may go on for a while after an abort, so its grant does not wait for it. A failure shows below.
  const cancel = (): void => void grant.close("cancelled").catch(() => undefined);
  signal?.addEventListener("abort", cancel, { once: true });
  runningGrants.set(grant.grantId, scope.session.sinks);
  let ending: { answer: T } | { error: unknown };
  try {
    signal?.throwIfAborted();
    ending = { answer: await inScope({ ...scope, authority: grant }, child) };
  } catch (error) {
    ending = { error };
  }
  signal?.removeEventListener("abort", cancel);
  runningGrants.delete(grant.grantId);

  const error = "error" in ending && ending.error instanceof Error ? ending.error : undefined;
  if (!signal?.aborted && isGraphBubbleUp(error) && !isParentCommand(error)) {
    await scope.session.failClosed(() => grant.release());
    throw error;
  }
  const reason = signal?.aborted ? "cancelled" : "error" in ending ? "failed" : "task_complete";
  const { denied } = await scope.session.failClosed(() => grant.close(reason));
  return { ...ending, denied };
}
