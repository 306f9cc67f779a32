/** CPU time of this process in microseconds, which other work on the machine disturbs less than the clock. */
export function cpuMicros(): number {
  const { user, system } = process.cpuUsage();
  return user + system;
}

export function quantile(values: readonly number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * share))] ?? Number.NaN;
}

export const median = (values: readonly number[]): number => quantile(values, 0.5);

/** Prepares one sample outside the timing, and returns the work to time. */
export type Contender = () => (() => unknown) | Promise<() => unknown>;

/** Median CPU microseconds of each contender. They take turns, so that drift hits all alike. */
export async function compare<Name extends string>(
  contenders: Record<Name, Contender>,
  { rounds = 21, warmup = 3 } = {},
): Promise<Record<Name, number>> {
  const entries = Object.entries<Contender>(contenders).map(([name, prepare]) => ({
    name,
    prepare,
    samples: [] as number[],
  }));
  for (let round = -warmup; round < rounds; round++) {
    for (const { prepare, samples } of round % 2 ? entries.toReversed() : entries) {
      const work = await prepare();
      const start = cpuMicros();
      await work();
      if (round >= 0) samples.push(cpuMicros() - start);
    }
  }
  const medians = entries.map(({ name, samples }) => [name, median(samples)]);
  return Object.fromEntries(medians) as Record<Name, number>;
}

/** Prints one result beside its target, an upper bound. */
export function report(work: string, value: number, target: number | undefined, detail = ""): void {
  const outcome = target === undefined ? "" : `${value <= target ? "met" : "MISSED"} (at most ${target})`;
  console.log(`${work.padEnd(56)} ${value.toFixed(2).padStart(8)}  ${outcome.padEnd(22)} ${detail}`);
}
