/** Work up to this long passes unhindered, so ordinary checks never wait. */
const BURST_MS = 20;

/** The tenant has had its share of the thread for now. The call is to be made again after `waitMs`. */
export class OverShare {
  readonly waitMs: number;

  constructor(waitMs: number) {
    this.waitMs = waitMs;
  }
}

/**
 * Policies are compiled and evaluated on the thread that serves every tenant. A time limit bounds one check, but
 * not a burst of them. So a tenant rests for as long as its work took, which leaves the others half of the time.
 */
export class FairShare {
  /** When each tenant's work, and the rest that it owes, is over. */
  readonly #busyUntil = new Map<string, number>();

  /** Throws `OverShare`, and does not start `work`, if the tenant must rest. */
  spend<Result>(tenant: string, work: () => Result): Result {
    const start = performance.now();
    const busyUntil = Math.max(this.#busyUntil.get(tenant) ?? 0, start);
    if (busyUntil - start > BURST_MS) throw new OverShare(busyUntil - start);
    try {
      return work();
    } finally {
      this.#busyUntil.set(tenant, busyUntil + 2 * (performance.now() - start));
    }
  }
}
