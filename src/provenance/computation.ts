import { randomUUID } from "node:crypto";
import { InstrumentationError } from "../errors.js";
import type { SessionTrace } from "./trace.js";

export interface ComputationFields {
  /** When that closes, so does this. It may belong to another session. */
  parent?: Computation | undefined;
  /** The message that asked for this work. */
  request?: string | undefined;
  /** The same when paused work is run again, and unique otherwise. */
  key?: string | undefined;
  /** For a tool body, the tool's name. */
  tool?: string | undefined;
}

/**
 * A stretch of the app's own code, such as a tool body or a graph node. Plain values carry no identity, so
 * whatever it produces or asks for depends on everything that it has read so far: its inputs.
 */
export class Computation {
  readonly session: SessionTrace;
  readonly parent: Computation | undefined;
  readonly request: string | undefined;
  readonly tool: string | undefined;
  /** See `recordStart`. */
  start: string | undefined;
  #key: string | undefined;
  #inputs: Set<string>;
  #feeds: Set<Computation> | undefined;
  #occurrences: Map<string, number> | undefined;
  #closed = false;

  constructor(session: SessionTrace, inputs: Iterable<string>, fields: ComputationFields = {}) {
    this.session = session;
    this.parent = fields.parent;
    this.request = fields.request;
    this.tool = fields.tool;
    this.#key = fields.key;
    this.#inputs = new Set(inputs);
  }

  get key(): string {
    return (this.#key ??= randomUUID());
  }

  get open(): boolean {
    return !this.#closed && (this.parent?.open ?? true);
  }

  isWithin(other: Computation): boolean {
    return this === other || (this.parent?.isWithin(other) ?? false);
  }

  inputs(): string[] {
    if (!this.#feeds?.size) return [...this.#inputs];
    return [...new Set([...this.#inputs, ...[...this.#feeds].flatMap((feed) => feed.inputs())])];
  }

  /** The same, with the requesting message first. */
  inputsFromRequest(): string[] {
    const { request } = this;
    const inputs = this.inputs();
    return request === undefined ? inputs : [request, ...inputs.filter((input) => input !== request)];
  }

  /** `covered` are inputs of `node`. They stay ancestors, so they need not be listed any more. */
  consume(node: string, covered: readonly string[] = []): void {
    if (covered.length > this.#inputs.size && this.#inputs.size < 8) {
      for (const input of this.#inputs) if (covered.lastIndexOf(input) >= 0) this.#inputs.delete(input);
    } else {
      for (const input of covered) this.#inputs.delete(input);
    }
    this.#inputs.add(node);
  }

  consumeAll(nodes: Iterable<string>): void {
    for (const node of nodes) this.#inputs.add(node);
  }

  /** Takes over what a part of this work has read. `seeds` are the inputs that the part started with. */
  absorb(seeds: readonly string[], part: Computation): void {
    const gained = new Set(part.inputs());
    for (const seed of seeds) if (!gained.delete(seed)) this.#inputs.delete(seed);
    this.consumeAll(gained);
  }

  /** Forgets what was read. Only for code that provably keeps nothing else. */
  restart(inputs: Iterable<string>): void {
    this.#inputs = new Set(inputs);
  }

  /** Counts the inputs of work in progress, such as a streamed sub-run, until the result is called. */
  follow(feed: Computation): () => void {
    (this.#feeds ??= new Set()).add(feed);
    return () => this.#feeds?.delete(feed);
  }

  /** A key for the next piece of work called `label`. The same calls get the same keys on a rerun. */
  nextKey(label: string): string {
    const seen = (this.#occurrences ??= new Map()).get(label) ?? 0;
    this.#occurrences.set(label, seen + 1);
    return `${this.key}/${label}/${seen}`;
  }

  /**
   * The nodes that a check made here names as `Current`. Being current does not make a node an ancestor, so
   * all but the request go behind one node: otherwise a rule on `CurrentDepends` would miss them.
   */
  async current(): Promise<string[]> {
    const { request } = this;
    const others = this.inputs().filter((input) => input !== request);
    const joined = others.length > 0 ? [await this.session.join(others)] : [];
    return request === undefined ? joined : [request, ...joined];
  }

  close(): void {
    this.#closed = true;
  }

  assertOpen(): void {
    if (this.open) return;
    throw new InstrumentationError(
      "late_work",
      "This work was left running after the tool body or graph node that started it had returned, so its " +
        "result could not be traced. Await it before returning.",
    );
  }
}
