import type { Decision } from "../engine/decision.js";
import { GrantError } from "../errors.js";
import { CALL_FACTS, type Fact, type Reason } from "../policy/types.js";
import type { Authority, ProposedCall, ToolView } from "./authority.js";
import { closeGrant } from "./close.js";
import { admittedValues, type Constraint, type Scalar } from "./constraints.js";
import type { TokenGrant } from "./credentials.js";
import type { CloseReason, EvidenceSink } from "../audit/evidence.js";
import type { DeniedCall, Grant, GrantedTool, GrantStatus } from "./grant.js";
import { Meter } from "./meter.js";
import { reasons } from "./reasons.js";
import { isAmount, type ToolRegistry } from "./registry.js";
import type { CatalogTool, CheckedRequest } from "./request.js";
import { type GrantHome, keys, MAX_CENTS, toUnits } from "./stored.js";
import { foldConstraints } from "./tool-schema.js";

/** What a grant needs of the process that runs its child. */
export interface GrantSurroundings {
  home: GrantHome;
  parent: LiveGrant | undefined;
  /** Supplies what cannot be stored: the tool objects and the app's checks. */
  request: CheckedRequest;
  /** The names that may be reported to the parent. Any other is text that a model wrote. */
  isKnownTool(name: string): boolean;
  registry(): ToolRegistry;
  sinks: readonly EvidenceSink[];
}

export type BoundTool = GrantedTool & CatalogTool;

/** A constraint that bears on one tool, from the grant or an ancestor. */
interface Limit {
  constraint: Constraint;
  required: boolean;
  owner: LiveGrant;
}

function factsOf(grant: Grant): Fact[] {
  const fields = [
    "subject",
    "tenant",
    "delegate",
    "parentGrantId",
    "mayRedelegate",
    "maxToolCalls",
    "maxSpendCents",
    "expiresAt",
    "policyVersion",
  ] as const;
  return [
    [CALL_FACTS.grant, grant.grantId, String(grant.depth)],
    ...grant.tools.map(({ name }): Fact => [CALL_FACTS.grantTool, name]),
    ...grant.audience.map((audience): Fact => [CALL_FACTS.grantField, "audience", audience]),
    ...fields
      .filter((field) => grant[field] !== undefined)
      .map((field): Fact => [CALL_FACTS.grantField, field, String(grant[field])]),
  ];
}

function warn(what: string, error: unknown): void {
  process.emitWarning(`${what} threw an error, so the call was denied.`, {
    code: "FOREBEAR_GRANT_CALLBACK",
    detail: error instanceof Error ? error.message : undefined,
  });
}

/**
 * A stored grant while one run of the delegating body holds it. The ledger says whether the grant is open;
 * the handle also stops for good when that body ends or pauses, so that work left behind cannot use it.
 */
export class LiveGrant implements Authority {
  readonly grant: Grant;
  /** The grant that this one retries, through any number of retries; otherwise this one. */
  readonly original: Grant;
  readonly grantId: string;
  readonly facts: readonly Fact[];
  readonly home: GrantHome;
  readonly tools = new Map<string, BoundTool>();
  /** This grant, then its ancestors. */
  readonly lineage: readonly LiveGrant[];
  readonly #surroundings: GrantSurroundings;
  readonly #meter: Meter;
  readonly #expiresAt: number;
  readonly #limits = new Map<string, Limit[]>();
  readonly #views = new Map<string, ToolView>();
  /** The write of each denial, by ledger key. */
  readonly #denials = new Map<string, Promise<void>>();
  /** Requests for approval that got no answer. They are denials only if the run ends without pausing for them. */
  readonly #unanswered: DeniedCall[] = [];
  /** Those of a completed earlier grant. They stand if the child is only replayed, and so makes no call. */
  #replayedDenials: readonly DeniedCall[] = [];
  #stopped = false;

  constructor(grant: Grant, original: Grant, surroundings: GrantSurroundings) {
    const { home, parent, request } = surroundings;
    const ancestors = parent?.lineage ?? [];
    this.grant = grant;
    this.original = original;
    this.grantId = grant.grantId;
    this.facts = factsOf(grant);
    this.home = home;
    this.lineage = [this, ...ancestors];
    this.#surroundings = surroundings;
    this.#meter = new Meter(home, [grant, ...ancestors.map((ancestor) => ancestor.grant)]);
    this.#expiresAt = Date.parse(grant.expiresAt);
    for (const granted of grant.tools) {
      const { name, constrained } = granted;
      const tool = request.tools.get(name);
      if (!tool) continue;
      this.tools.set(name, { ...tool, ...granted });
      const own = grant.resources.map((constraint) => ({
        constraint,
        required: constrained.includes(constraint.path),
        owner: this,
      }));
      this.#limits.set(name, [...((parent && parent.#limits.get(name)) ?? []), ...own]);
    }
  }

  view(name: string, implementation?: object): ToolView | undefined {
    const tool = this.tools.get(name);
    if (!tool || this.#refuseTool(name, implementation)) return undefined;
    let view = this.#views.get(name);
    if (!view) {
      const constraints = this.#declaredConstraints(name);
      view = constraints.length > 0 ? { schema: foldConstraints(tool.schema(), constraints) } : {};
      this.#views.set(name, view);
    }
    return view;
  }

  async verify(call: ProposedCall): Promise<Reason | undefined> {
    for (const grant of this.lineage) if (grant.#denials.size > 0) await Promise.all(grant.#denials.values());
    if (call.tenant !== undefined && call.tenant !== this.home.session.tenant) return reasons.otherTenant();
    const refusal = this.#lapse() ?? this.#refuseTool(call.tool, call.implementation);
    if (refusal) return refusal;
    const lookups: [Limit, Scalar[]][] = [];
    for (const limit of this.#limits.get(call.tool) ?? []) {
      const values = admittedValues(limit.constraint, call.args, limit.required);
      if (!values) return reasons.outOfScope(limit.constraint.path);
      if (limit.constraint.check) lookups.push([limit, values]);
    }
    const units = this.#cost(call);
    if (units === undefined) return reasons.unpriced();
    const shortfall = await this.#meter.preview(units, call.key);
    if (shortfall) return reasons[shortfall]();
    // The app's records come last: they are the slowest, and a closed grant must not probe them.
    for (const [{ owner, constraint }, values] of lookups) {
      const reason = await owner.#lookUp(constraint.path, values, call.tool);
      if (reason) return reason;
    }
    return undefined;
  }

  async charge(call: ProposedCall): Promise<Reason | undefined> {
    // An approval may have taken a long time since `verify`.
    const lapse = this.#lapse();
    if (lapse) return lapse;
    const units = this.#cost(call);
    if (units === undefined) return reasons.unpriced();
    const shortfall = await this.#meter.charge(units, call.key);
    return shortfall ? reasons[shortfall]() : this.#lapse();
  }

  async suspend(call: ProposedCall): Promise<void> {
    const units = this.#cost(call);
    if (units !== undefined) await this.#meter.pause(units, call.key);
  }

  observe(decision: Decision): void {
    this.#replayedDenials = [];
    if (decision.proceed) return;
    const isKnown = this.tools.has(decision.tool) || this.#surroundings.isKnownTool(decision.tool);
    const codes = decision.reasons.map((reason) => reason.code);
    const code = codes.findLast((each) => each !== "ask") ?? codes[0] ?? "not_allowlisted";
    const denial = isKnown ? { tool: decision.tool, code } : { code };
    for (const grant of this.lineage) {
      if (decision.verdict === "ask" && !decision.approval) grant.#unanswered.push(denial);
      else grant.#noteDenial(denial);
    }
  }

  /** Takes over the denials of the same call's earlier grant, whose child's checkpoints this run may continue. */
  follow({ closed, denied }: GrantStatus): void {
    if (closed?.reason === "task_complete") this.#replayedDenials = denied;
    else for (const denial of denied) this.#noteDenial(denial);
  }

  /** Kept in the ledger, so that the parent also learns of denials from before a pause. */
  #noteDenial(denial: DeniedCall): void {
    const key = keys.denied(this.grantId, denial);
    if (this.#denials.has(key) || this.#stopped) return;
    const write = this.home.ledger.put(this.home.session, key, JSON.stringify(denial));
    // The next `verify`, or else `release`, reports a failure.
    write.catch(() => {});
    this.#denials.set(key, write);
  }

  /** Throws unless the grant may be used now. */
  async assertOpen(): Promise<void> {
    const reason = (await this.#meter.isClosed()) ? reasons.closed() : this.#lapse();
    if (reason) throw new GrantError(reason.code as "grant_expired" | "grant_revoked", `${reason.message}.`);
  }

  /** What a token for `tool` may say of the grant. */
  forToken(tool: string): TokenGrant {
    return structuredClone({
      id: this.grantId,
      expiresAt: this.grant.expiresAt,
      actors: this.lineage.map(({ grant }) => grant.delegate),
      resources: this.#declaredConstraints(tool),
    });
  }

  /** Stops this handle at once and leaves the grant open, for a resume to pick up. */
  async release(): Promise<void> {
    this.#stopped = true;
    await Promise.all(this.#denials.values());
  }

  async close(reason: CloseReason): Promise<GrantStatus> {
    for (const denial of [...this.#unanswered, ...this.#replayedDenials]) this.#noteDenial(denial);
    const [released] = await Promise.allSettled([this.release()]);
    const status = await closeGrant(this.home, this.grantId, reason, this.#surroundings.sinks);
    if (released.status === "rejected") throw released.reason;
    return status;
  }

  #lapse(): Reason | undefined {
    if (this.lineage.some((grant) => grant.#stopped)) return reasons.closed();
    return Date.now() < this.#expiresAt ? undefined : reasons.expired();
  }

  #refuseTool(name: string, implementation: object | undefined): Reason | undefined {
    const tool = this.tools.get(name);
    if (!tool) return reasons.notGranted();
    if (implementation && implementation !== tool.implementation) {
      return tool.audience === undefined ? reasons.otherTool() : reasons.otherAudience();
    }
    if (this.#surroundings.registry().get(name)?.audience !== tool.audience) return reasons.otherAudience();
    return tool.delegates && !this.grant.mayRedelegate ? reasons.redelegation() : undefined;
  }

  #declaredConstraints(tool: string): Constraint[] {
    return (this.#limits.get(tool) ?? [])
      .filter(({ required }) => required)
      .map(({ constraint }) => constraint);
  }

  async #lookUp(path: string, values: readonly Scalar[], tool: string): Promise<Reason | undefined> {
    const check = this.#surroundings.request.checks.get(path);
    if (!check) return reasons.unchecked(path);
    const { tenant, subject, grantId } = this.grant;
    try {
      for (const value of new Set(values)) {
        const answer: unknown = await check(value, { tenant, subject, grantId, tool });
        if (answer !== true) return reasons.outOfScope(path);
      }
      return undefined;
    } catch (error) {
      // A model chooses the value, so a lookup that throws "not found" must not be a way to stop the run.
      warn(`The check of resources.${path}`, error);
      return reasons.unchecked(path);
    }
  }

  /** In the ledger's units. Undefined if there is a budget and no usable price, such as a negative one. */
  #cost({ tool, args }: ProposedCall): number | undefined {
    const isLimited = this.grant.maxSpendCents !== undefined;
    const price = this.#surroundings.registry().get(tool)?.costCents;
    if (price === undefined && this.tools.get(tool)?.delegates) return 0;
    try {
      const cents = typeof price === "function" ? price(structuredClone(args)) : price;
      if (isAmount(cents) && cents <= MAX_CENTS) return toUnits(cents, Math.ceil);
    } catch (error) {
      if (isLimited) warn(`The costCents of ${tool}`, error);
    }
    return isLimited ? undefined : 0;
  }
}
