import type { Engine } from "../engine/engine.js";
import type { Ledger } from "../engine/ledger.js";
import { localEngine } from "../engine/local-engine.js";
import type { Credentials } from "../grants/credentials.js";
import { type EvidenceOption, type EvidenceSink, toSinks } from "../audit/evidence.js";
import { createRegistry, type ToolDeclarations, type ToolRegistry } from "../grants/registry.js";
import { checkOptions, has, isFunction, isObject } from "../lib/option-rules.js";

/**
 * What `configure` sets for every session of the process.
 *
 * @example
 * const options: ConfigureOptions = { engine: localEngine(), evidence: (event) => console.log(event.type) };
 */
export interface ConfigureOptions {
  /** For sessions that name none. Default: an embedded engine that keeps graphs in memory. */
  engine?: Engine;
  /** Holds grants, budgets and approvals in place of the engine's own ledger. */
  ledger?: Ledger;
  /** What each tool costs, and which service runs it. */
  tools?: ToolDeclarations;
  /** Receives the evidence events of every session. */
  evidence?: EvidenceOption;
  /** Gets tools their tokens, in sessions that do not say otherwise. */
  credentials?: Credentials;
}

interface Configuration {
  engine: Engine | undefined;
  ledger: Ledger | undefined;
  registry: ToolRegistry;
  sinks: readonly EvidenceSink[];
  credentials: Credentials | undefined;
}

const current: Configuration = {
  engine: undefined,
  ledger: undefined,
  registry: new Map(),
  sinks: [],
  credentials: undefined,
};
let embedded: Engine | undefined;

export const configuration: Readonly<Configuration> = current;

export const defaultEngine = (): Engine => current.engine ?? (embedded ??= localEngine());

/**
 * Sets process-wide defaults. An option that is left out stays as it is; `undefined` resets it.
 *
 * @example
 * configure({ engine: localEngine({ store: sqliteStore("sessions.db") }) });
 */
export function configure(options: ConfigureOptions): void {
  checkOptions("configure", options, {
    engine: [has("bind"), "an engine, such as localEngine()"],
    ledger: [has("claim"), "a ledger, such as a store's `ledger`"],
    tools: [isObject, "an object whose keys are tool names"],
    evidence: [() => true, "a function or a list of them"],
    credentials: [isFunction, "a function"],
  });
  const { tools, evidence, ...plain } = options;
  const registry = "tools" in options ? createRegistry(tools ?? {}) : current.registry;
  const sinks = "evidence" in options ? toSinks(evidence, "configure") : current.sinks;
  Object.assign(current, plain, { registry, sinks });
}
