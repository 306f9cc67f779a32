import { hash } from "node:crypto";
import type { Decision } from "../engine/decision.js";
import type { Ledger } from "../engine/ledger.js";
import { answerKey } from "../engine/listing.js";
import type { Reason } from "../policy/types.js";
import type { ActiveSession } from "./active-session.js";
import { idempotencyKeyOf } from "./idempotency.js";
import { invalidOption, isObject, isString } from "../lib/option-rules.js";

/*
 * Ledger entries, under `approval/<id>/`:
 *   answer     {"version":1,"approved":…,"by":…,"tool":…}; the first stands, unless rejected before its use
 *   claim/<n>  the nth start of the call, from 0; holds its idempotency key, if the writer had one
 *   ended      "success" or "error"; a start with neither this nor a pause has an unknown outcome
 *   paused/<n> that start was interrupted, so one more is due
 *   failed     its body threw, so the next attempt is a new request, whose id is made from this one
 */

/** `message` tells the model why it was rejected. */
export type Approval = NonNullable<Decision["approval"]> & { message?: string };

/** How a run that can pause gets its answers. */
export interface PauseChannel {
  /** The run started from a checkpoint, so its calls may have been asked about before. */
  isResumed: boolean;
  /** What the resume that started this run says to request `id`. */
  answerTo(id: string): Approval | undefined;
  /** The error that pauses the run with request `id`. */
  interruption(id: string, request: Decision): unknown;
}

export interface Settlement {
  /** Names the request across pauses. Absent if its record must not replace that of the call's earlier attempts. */
  id?: string;
  /** What to throw because the call must wait. */
  pause?: { error: unknown };
  approval?: Approval;
  /** Why the call may not run, though it was answered. */
  refusal?: Reason | undefined;
  /** Hands the approval back if the body is interrupted and will be run again. */
  suspend?: () => Promise<void>;
  noteEnd?: (outcome: "success" | "error") => Promise<void>;
  /** Lets a later attempt ask again, because the body threw. */
  noteFailure?: () => Promise<void>;
}

/** Undefined if `answer` has neither of the shapes of `Answer`. */
export function toApproval(answer: unknown): Approval | undefined {
  if (typeof answer === "boolean") return { approved: answer };
  if (!isObject(answer) || typeof answer.approved !== "boolean") return undefined;
  const { approved, by, message } = answer;
  return { approved, ...(isString(by) && { by }), ...(isString(message) && { message }) };
}

function rejection(approval: Approval): Settlement {
  const message = `The request for approval was rejected${approval.message ? `: ${approval.message}` : ""}`;
  return { approval, refusal: { code: "approval_rejected", message } };
}

function used(ended: string | undefined): Reason {
  const outcome =
    ended === undefined
      ? "its outcome is unknown, so it may have taken effect"
      : `it ${ended === "success" ? "succeeded" : "ended in an error"}`;
  const message = `This call was already started under its approval, and ${outcome}. Do not repeat it`;
  return { code: "approval_used", message };
}

async function askHandler(session: ActiveSession, request: Decision): Promise<Approval | undefined> {
  const { onAsk } = session.options;
  if (!onAsk) return undefined;
  const approval = toApproval(await onAsk(structuredClone(request)));
  if (!approval) throw invalidOption("session", "onAsk must answer true, false or { approved, by }");
  return approval;
}

async function claim(
  session: ActiveSession,
  ledger: Ledger,
  id: string,
  approval: Approval,
  idempotencyKey: string,
): Promise<Settlement> {
  const ended = `approval/${id}/ended`;
  for (let start = 0; ; start++) {
    const paused = `approval/${id}/paused/${start}`;
    if ((await ledger.claim(session.key, `approval/${id}/claim/${start}`, idempotencyKey)) === undefined) {
      return {
        id,
        approval,
        suspend: () => ledger.put(session.key, paused, ""),
        noteEnd: (outcome) => ledger.put(session.key, ended, outcome),
        noteFailure: () => ledger.put(session.key, `approval/${id}/failed`, ""),
      };
    }
    const [pause, ending] = await ledger.read(session.key, [paused, ended]);
    if (pause === undefined) return { approval, refusal: used(ending) };
  }
}

/** The request that `parts` name, or the one that follows its failed attempts, with its stored answer. */
async function currentRequest(
  session: ActiveSession,
  ledger: Ledger,
  parts: readonly string[],
): Promise<{ id: string; stored: string | undefined }> {
  // 32 hex digits, the form that LangGraph gives its own interrupt ids.
  const id = hash("sha256", JSON.stringify(parts)).slice(0, 32);
  const [stored, failed] = await ledger.read(session.key, [answerKey({ id }), `approval/${id}/failed`]);
  return failed === undefined ? { id, stored } : currentRequest(session, ledger, [id]);
}

export interface AskedCall {
  key?: string | undefined;
  json: string;
  pause?: PauseChannel | undefined;
  signal?: AbortSignal | undefined;
  /** False if the policy does not ask now. Then only an answer that has been given counts. */
  mustAsk: boolean;
  /** Why the session's approver may not approve this call. */
  objection(): Promise<Reason | undefined>;
}

const signed = (
  { options: { approver } }: ActiveSession,
  answer: Approval | undefined,
): Approval | undefined => (answer && approver ? { ...answer, by: approver.id } : answer);

/** Gets the answer to a request for approval. Undefined if there is none and nobody to ask. */
export async function settleAsk(
  session: ActiveSession,
  request: Decision,
  call: AskedCall,
): Promise<Settlement | undefined> {
  const pause = session.options.onAsk || !call.mustAsk ? undefined : call.pause;
  if (call.mustAsk && !pause && !session.options.onAsk) return undefined;
  const ask = async (): Promise<Approval | undefined> =>
    call.mustAsk ? signed(session, await askHandler(session, request)) : undefined;
  const ledger = pause ? session.requireLedger("Pausing for approval") : session.ledger;
  if (!ledger) {
    const approval = await ask();
    if (!approval?.approved) return approval && rejection(approval);
    const refusal = await call.objection();
    return refusal ? { refusal } : { approval };
  }

  const current = await currentRequest(session, ledger, [call.key ?? request.id, request.tool, call.json]);
  const { id } = current;
  let { stored } = current;
  const resumed = signed(session, call.pause?.answerTo(id));
  const entryOf = (answer: Approval): string => JSON.stringify({ version: 1, ...answer, tool: request.tool });
  if (stored === undefined) {
    const given = resumed ?? (await ask());
    const refusal = given?.approved ? await call.objection() : undefined;
    // An approval that does not count leaves the call waiting for one that does.
    if (pause && (!given || refusal)) {
      const reasons = refusal ? [...request.reasons, refusal] : request.reasons;
      return { id, refusal, pause: { error: pause.interruption(id, { ...request, reasons }) } };
    }
    if (!given || refusal) return refusal && { id, refusal };
    stored = (await ledger.claim(session.key, answerKey(current), entryOf(given))) ?? entryOf(given);
  } else if (resumed?.approved === false) {
    // Taking the first start makes sure that an approval which has not been used never will be.
    const isUnused = (await ledger.claim(session.key, `approval/${id}/claim/0`, "")) === undefined;
    if (isUnused) await ledger.put(session.key, answerKey(current), (stored = entryOf(resumed)));
  }
  // Waiting for a person can outlast the run. The answer is kept for a resume, and not spent.
  if (call.signal?.aborted) return { id, pause: { error: call.signal.reason } };
  const approval = toApproval(JSON.parse(stored)) ?? { approved: false };
  if (!approval.approved) return { id, ...rejection(approval) };
  // A call with no key is made by a loop of the app's own, which never says how it ended.
  const idempotencyKey = call.key === undefined ? "" : idempotencyKeyOf(session.key, call.key, call.json);
  return claim(session, ledger, id, approval, idempotencyKey);
}
