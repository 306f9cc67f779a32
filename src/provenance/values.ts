import { hash } from "node:crypto";
import { type ActiveSession, failClosed } from "../session/active-session.js";

/** Stored in the ledger at `origin/<digest of subject>/<digest of this entry>`. */
interface Origin {
  version: 1;

  nodes: readonly string[];
}

const digest = (text: string): string => hash("sha256", text, "base64url");
const prefixOf = (subject: string): string => `origin/${digest(subject)}/`;

const inMemory = new WeakMap<ActiveSession, Map<string, Set<string>>>();

/**
 * Notes what a value that cannot carry a mark, such as a state key's, was computed from. `subject` holds the
 * value itself, so an edit makes it unknown. Without a ledger the note lasts for this `session()` call.
 */
export async function rememberOrigin(
  session: ActiveSession,
  subject: string,
  nodes: readonly string[],
): Promise<void> {
  const entry = JSON.stringify({ version: 1, nodes } satisfies Origin);
  const prefix = prefixOf(subject);
  const { ledger } = session;
  if (ledger && session.named)
    return failClosed(() => ledger.put(session.key, prefix + digest(entry), entry));
  const subjects = inMemory.get(session) ?? new Map<string, Set<string>>();
  inMemory.set(session, subjects.set(prefix, (subjects.get(prefix) ?? new Set<string>()).add(entry)));
}

/** The nodes behind every writing of `subject`. Undefined if none. */
export async function recallOrigin(session: ActiveSession, subject: string): Promise<string[] | undefined> {
  const prefix = prefixOf(subject);
  const { ledger } = session;
  const entries =
    ledger && session.named
      ? (await failClosed(() => ledger.list(session.key, prefix))).map(([, entry]) => entry)
      : [...(inMemory.get(session)?.get(prefix) ?? [])];
  if (entries.length === 0) return undefined;
  return [...new Set(entries.flatMap((entry) => (JSON.parse(entry) as Origin).nodes))];
}
