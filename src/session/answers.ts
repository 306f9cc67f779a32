/**
 * What a policy is told of people's answers. An answer about a value is kept in the ledger as `value/<key>`, which
 * holds "approved" or "rejected", so it lasts as long as the session does.
 */

import { CALL_FACTS, type Fact, type Origin } from "../policy/types.js";
import type { ActiveSession } from "./active-session.js";

const entryOf = ({ key }: Origin): string => `value/${key}`;

/** The earlier answers about any of `doubts`. */
export async function recallAnswers(
  { ledger, key }: ActiveSession,
  doubts: readonly Origin[],
): Promise<Fact[]> {
  const answers = (await ledger?.read(key, doubts.map(entryOf))) ?? [];
  return answers.flatMap((answer, at): Fact[] =>
    answer === "approved" || answer === "rejected" ? [[CALL_FACTS[answer], doubts[at]!.key]] : [],
  );
}

/** A yes covers the values that were in doubt, and never replaces a no. */
export async function rememberAnswer(
  { ledger, key }: ActiveSession,
  origins: readonly Origin[],
  { approved }: { approved: boolean },
): Promise<void> {
  const doubts = origins.filter(({ trusted }) => !trusted);
  for (const entry of new Set(doubts.map(entryOf)))
    await (approved ? ledger?.claim(key, entry, "approved") : ledger?.put(key, entry, "rejected"));
}

const turns = new WeakMap<ActiveSession, Map<string, Promise<void>>>();

/** Makes parallel calls with the same doubt ask one after another, so that the first answer serves all. */
export async function awaitTurn(session: ActiveSession, doubts: readonly Origin[]): Promise<() => void> {
  const latest = turns.get(session) ?? new Map<string, Promise<void>>();
  turns.set(session, latest);
  const earlier = doubts.flatMap(({ key }) => latest.get(key) ?? []);
  let end: () => void;
  const turn = new Promise<void>((resolve) => (end = resolve));
  for (const { key } of doubts) latest.set(key, turn);
  await Promise.all(earlier);
  return () => {
    for (const { key } of doubts) if (latest.get(key) === turn) latest.delete(key);
    end();
  };
}

/** Undefined if the policy does not care who approves. An answer's `by` is the client's word, and is left out. */
export function approverFacts({ policy, options: { approver } }: ActiveSession): Fact[] | undefined {
  if (!policy.extensions.some((name) => name === "Approver" || name === "ApproverRole")) return undefined;
  const roles = (approver?.roles ?? []).map((role): Fact => [CALL_FACTS.approverRole, role]);
  return [[CALL_FACTS.approver, approver?.id ?? ""], ...roles];
}
