import type { Computation } from "../../provenance/computation.js";
import { currentScope } from "../../session/scope.js";

/** Numbers that a piece of work drew from its task's counters. */
export interface Draws {
  subgraphs: number[];
  interrupts: number[];
}

/** A task's scratchpad, as LangGraph keeps it in the config. */
export interface Scratchpad {
  subgraphCounter: number;
  interruptCounter: number;
}

/**
 * When a paused task runs again, LangGraph finds each sub-run's checkpoints and each interrupt's answer by
 * counting. A call that is skipped draws no numbers, so the others would get what was meant for it. This notes
 * who drew which, and makes the counters pass over those of skipped calls.
 */
export class TaskCounters {
  readonly #drawn: { kind: keyof Draws; index: number; by: Computation | undefined }[] = [];
  readonly #skipped: Draws = { subgraphs: [], interrupts: [] };

  constructor(scratchpad: Scratchpad) {
    const free = (kind: keyof Draws, from: number): number =>
      this.#skipped[kind].includes(from) ? free(kind, from + 1) : from;
    const draw = (kind: keyof Draws, index: number): number => {
      this.#drawn.push({ kind, index, by: currentScope()?.computation });
      return index;
    };
    // The first is read and then raised; the second is raised and then read.
    let { subgraphCounter: next, interruptCounter: last } = scratchpad;
    Object.defineProperties(scratchpad, {
      subgraphCounter: {
        get: () => free("subgraphs", next),
        set(value: number) {
          next = draw("subgraphs", value - 1) + 1;
        },
      },
      interruptCounter: {
        get: () => last,
        set(value: number) {
          last = value < 0 ? value : draw("interrupts", free("interrupts", value));
        },
      },
    });
  }

  drawnIn(body: Computation): Draws {
    const of = (kind: keyof Draws): number[] =>
      this.#drawn
        .filter((entry) => entry.kind === kind && entry.by?.isWithin(body))
        .map(({ index }) => index);
    return { subgraphs: of("subgraphs"), interrupts: of("interrupts") };
  }

  skip({ subgraphs, interrupts }: Draws): void {
    this.#skipped.subgraphs.push(...subgraphs);
    this.#skipped.interrupts.push(...interrupts);
  }
}
