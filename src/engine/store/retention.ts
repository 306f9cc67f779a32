import { EngineError } from "../../errors.js";
import { requirePositive, type Store, type StoreOptions } from "./store.js";

const LONGEST_SWEEP_INTERVAL_MS = 60_000;
const ABANDONED_AFTER_MS = 7 * 24 * 3_600_000;
const ABANDONED_SWEEP_INTERVAL_MS = 3_600_000;

const lastAbandonedSweep = new WeakMap<Store, number>();

/** Milliseconds for `Store.prune`. */
export function idleMilliseconds(idleSeconds: number): number {
  if (Number.isFinite(idleSeconds) && idleSeconds >= 0) return idleSeconds * 1000;
  throw new EngineError("invalid_options", `prune needs a number of seconds, not ${String(idleSeconds)}.`);
}

function warn(error: Error): void {
  process.emitWarning(`Expired sessions could not be deleted yet: ${error.message}`, "ForebearWarning");
}

/** Prunes `store` until the returned function is called. It does not keep the process alive. */
export function startRetention(store: Store, { retentionSeconds }: StoreOptions): () => void {
  requirePositive("retentionSeconds", retentionSeconds);
  if (retentionSeconds === undefined || retentionSeconds === Infinity) return () => {};
  const sweep = (): void => {
    store.prune(retentionSeconds).catch(warn);
  };
  // A short-lived process would otherwise never sweep.
  const first = setImmediate(sweep).unref();
  const later = setInterval(sweep, Math.min(retentionSeconds * 250, LONGEST_SWEEP_INTERVAL_MS)).unref();
  return () => {
    clearImmediate(first);
    clearInterval(later);
  };
}

/** Now and then, deletes the unnamed sessions of processes that died before they could end them. */
export function sweepAbandoned(store: Store): void {
  const now = Date.now();
  if (now - (lastAbandonedSweep.get(store) ?? 0) < ABANDONED_SWEEP_INTERVAL_MS) return;
  lastAbandonedSweep.set(store, now);
  store.expire(ABANDONED_AFTER_MS, "unnamed").catch(warn);
}
