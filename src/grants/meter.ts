import type { Charge } from "../engine/ledger.js";
import type { Grant } from "./grant.js";
import { type GrantHome, keys, toUnits } from "./stored.js";

/** Why a call cannot be paid for. */
type Shortfall = "closed" | "calls" | "spend";

/** Claims calls and spending from a grant and all its ancestors at once. */
export class Meter {
  readonly #home: GrantHome;
  readonly #grantId: string;
  readonly #closedKeys: readonly string[];
  readonly #counters: readonly { key: string; limit: number; kind: "calls" | "spend" }[];

  /** `lineage` is the grant, then its ancestors. */
  constructor(home: GrantHome, lineage: readonly [Grant, ...Grant[]]) {
    this.#home = home;
    this.#grantId = lineage[0].grantId;
    this.#closedKeys = lineage.map(({ grantId }) => keys.closed(grantId));
    this.#counters = lineage.flatMap(({ grantId, maxToolCalls, maxSpendCents }) => [
      { key: keys.calls(grantId), limit: maxToolCalls, kind: "calls" as const },
      {
        key: keys.spend(grantId),
        limit: maxSpendCents === undefined ? Number.MAX_SAFE_INTEGER : toUnits(maxSpendCents, Math.floor),
        kind: "spend" as const,
      },
    ]);
  }

  async isClosed(): Promise<boolean> {
    const { ledger, session } = this.#home;
    return (await ledger.read(session, this.#closedKeys)).some((value) => value !== undefined);
  }

  /** What `charge` would say now, so that nobody is asked to approve a call that cannot be paid for. */
  async preview(units: number, call: string | undefined): Promise<Shortfall | undefined> {
    const { ledger, session } = this.#home;
    const charges = this.#charges(units);
    const wanted = [...charges.map(({ key }) => key), ...this.#closedKeys, ...this.#pausedKey(units, call)];
    const values = await ledger.read(session, wanted);
    const flags = values.slice(charges.length);
    const flag = flags.findIndex((value) => value !== undefined);
    if (flag >= 0) return flag < this.#closedKeys.length ? "closed" : undefined;
    const short = charges.find(({ amount, limit }, index) => Number(values[index] ?? 0) + amount > limit);
    return this.#explain(short?.key);
  }

  async charge(units: number, call: string | undefined): Promise<Shortfall | undefined> {
    const { ledger, session } = this.#home;
    const paused = this.#pausedKey(units, call);
    const refusal = await ledger.spend(session, this.#charges(units), [...this.#closedKeys, ...paused]);
    if (refusal === undefined || refusal !== paused[0]) return this.#explain(refusal);
    // Each interruption pays for one restart. Any further start, such as a retry, is a new call.
    const [pauses] = await ledger.read(session, paused);
    const restart = {
      key: keys.resumed(this.#grantId, `${units}/${call}`),
      amount: 1,
      limit: Number(pauses),
    };
    const outcome = await ledger.spend(session, [restart], this.#closedKeys);
    return outcome === restart.key ? this.charge(units, undefined) : this.#explain(outcome);
  }

  async pause(units: number, call: string | undefined): Promise<void> {
    const charges = this.#pausedKey(units, call).map((key) => ({
      key,
      amount: 1,
      limit: Number.MAX_SAFE_INTEGER,
    }));
    await this.#home.ledger.spend(this.#home.session, charges, []);
  }

  /** The cost is part of the key, so a call that was edited into a dearer one pays again. */
  #pausedKey(units: number, call: string | undefined): string[] {
    return call === undefined ? [] : [keys.paused(this.#grantId, `${units}/${call}`)];
  }

  #charges(units: number): Charge[] {
    return this.#counters
      .map(({ key, limit, kind }) => ({ key, limit, amount: kind === "calls" ? 1 : units }))
      .filter(({ amount }) => amount > 0);
  }

  #explain(refusedKey: string | undefined): Shortfall | undefined {
    if (refusedKey === undefined) return undefined;
    return this.#counters.find(({ key }) => key === refusedKey)?.kind ?? "closed";
  }
}
