import { hash } from "node:crypto";
import { type Caller, type Fallback, SessionHost, type Terms } from "../../engine/host.js";
import type { ListSource } from "../../engine/listing.js";
import { RecentCache } from "../../engine/recent-cache.js";
import { memoryStore } from "../../engine/store/memory-store.js";
import { EngineError } from "../../errors.js";
import { compileUploadedPolicy } from "../../policy/compile.js";
import type { Action, Fact, Policy, PolicyContext, PolicyQuery, Ruling } from "../../policy/types.js";
import type { Terms as WireTerms } from "../generated/forebear/v1/engine_pb.js";
import { fromFacts } from "../wire/actions.js";
import { MIB } from "../wire/method.js";
import { UnknownTerms } from "../wire/status.js";
import { FairShare } from "./fair-share.js";
import { DEFAULT_TENANT, type Identity } from "./identity.js";
import type { Log } from "./log.js";
import type { ServeOptions, ServerLimits } from "./options.js";

/** The session whose binding is its tenant's default policy. No client may name it. */
export const DEFAULT_POLICY_SESSION = "\0default policy";

const CACHED_TERMS = 50_000;
const CACHED_TERMS_BYTES = 64 * MIB;

const DENY_ALL = `// @deny_message: The session has no policy, and its tenant has no default
Unauthorized(idx) :- Actions(idx, _).
`;

/** What every service works with: the stored sessions, and the rules on which policies may judge them. */
export class Sessions {
  readonly host: SessionHost;
  readonly lists: ListSource;
  readonly limits: ServerLimits;
  readonly #options: ServeOptions;
  readonly #log: Log;
  readonly #pinned: Policy | undefined;
  readonly #share = new FairShare();
  /** By caller and terms id. Policies are held by the host's cache, which bounds their memory. */
  readonly #terms = new RecentCache<{ policyHash: string; context: PolicyContext }>(
    CACHED_TERMS,
    CACHED_TERMS_BYTES,
  );
  /** Hashes that each tenant has uploaded. One tenant cannot select another's policy by its hash. */
  readonly #uploads = new RecentCache<true>(CACHED_TERMS, Infinity);

  constructor(options: ServeOptions, limits: ServerLimits, pinned: Policy | undefined, log: Log) {
    this.limits = limits;
    this.#options = options;
    this.#log = log;
    this.#pinned = pinned && this.#governed(pinned);
    const {
      maxSessionNodes: maxNodes,
      maxSessionBytes: maxBytes,
      maxSliceEdges,
      evaluationMs,
      compileMs,
    } = limits;
    const { store = memoryStore() } = options;
    this.lists = store;
    this.host = new SessionHost({
      compile: (source) =>
        this.#governed(compileUploadedPolicy(source, { limits: { compileMs, timeoutMs: evaluationMs } })),
      store,
      credentials: options.credentials,
      limits: { maxNodes, maxBytes, maxSliceEdges, evaluationMs },
      pinnedPolicy: this.#pinned,
      defaultPolicy: (tenant) => this.#defaultOf(tenant),
    });
  }

  compile({ tenant }: Identity, source: string): Policy {
    const { maxPolicyBytes } = this.limits;
    if (Buffer.byteLength(source) > maxPolicyBytes) {
      throw new EngineError("limit_exceeded", `The policy passes the limit of ${maxPolicyBytes} bytes.`);
    }
    return this.#share.spend(tenant, () => this.host.compile(source));
  }

  /** The policy that a client may bind by uploading `source`. */
  admit(caller: Identity, source: string, customFunctors: readonly string[] = []): Policy {
    const pinned = this.#pinned;
    if (pinned) {
      if (source === pinned.source) return pinned;
      throw new EngineError(
        "permission_denied",
        `This server's operator has pinned its policy (SHA-256 ${pinned.hash}), so no other can be bound.`,
      );
    }
    if (customFunctors.length > 0) {
      throw new EngineError(
        "unsupported",
        `The policy calls ${customFunctors.map((name) => `@${name}`).join(", ")}, and a server runs no uploaded ` +
          "code. Its operator can pin the policy together with its functors.",
      );
    }
    const policy = this.compile(caller, source);
    this.#uploads.set(policy.hash + caller.tenant, true, 0);
    return policy;
  }

  /** A policy that the tenant uploaded to this replica lately, or the pinned one. */
  installed(caller: Identity, policyHash: string): Policy | undefined {
    if (this.#pinned) return policyHash === this.#pinned.hash ? this.#pinned : undefined;
    return this.#uploads.get(policyHash + caller.tenant) && this.host.findPolicy(policyHash);
  }

  /** Facts configure a policy, so a client that could give any could undo a pinned one. */
  admitFacts(facts: Fact[]): Fact[] {
    const refused = this.#pinned && facts.find(([rel]) => !this.#options.clientFacts?.includes(rel));
    if (!refused) return facts;
    throw new EngineError(
      "permission_denied",
      `This server's pinned policy takes no facts for ${JSON.stringify(refused[0])} from clients.`,
    );
  }

  /** Checks the terms that a client has sent, and remembers them under the returned id. */
  learnTerms(
    caller: Identity,
    { policySource, customFunctors, facts, entity }: WireTerms,
  ): Terms & { id: string } {
    const policy = this.admit(caller, policySource, customFunctors);
    const { principal, roles, tenant } = caller;
    const fresh = { principal, roles, tenant, entity, facts: this.admitFacts(fromFacts(facts)) };
    const text = JSON.stringify([policy.hash, fresh.facts, entity]);
    const id = hash("sha256", text, "base64url");
    // A policy caches what it derives from facts by the identity of their context.
    const context = this.#terms.get(caller.cacheKey + id)?.context ?? fresh;
    this.#terms.set(caller.cacheKey + id, { policyHash: policy.hash, context }, text.length);
    return { id, policy, context };
  }

  recallTerms(caller: Identity, id: string): Terms {
    const known = this.#terms.get(caller.cacheKey + id);
    const policy = known && this.host.findPolicy(known.policyHash);
    if (!policy) throw new UnknownTerms();
    return { policy, context: known.context };
  }

  requireBatch(size: number, what: string): void {
    const { maxBatchSize } = this.limits;
    if (size <= maxBatchSize) return;
    throw new EngineError(
      "limit_exceeded",
      `The call has ${size} ${what}, and the limit is ${maxBatchSize}.`,
    );
  }

  async check(
    caller: Caller,
    id: string,
    inputs: readonly string[],
    actions: Action[],
    terms?: Terms,
  ): Promise<Ruling[]> {
    this.requireBatch(actions.length, "actions");
    const rulings = await this.host.check(caller, id, inputs, actions, terms);
    rulings.forEach(({ verdict, reasons }, position) => {
      if (verdict === "allow") return;
      const action = actions[position] as Action;
      this.#log.write("info", "not_allowed", {
        tenant: caller.tenant,
        principal: caller.principal,
        session: id,
        action: action.kind,
        tool: action.kind === "tool" ? action.name : undefined,
        verdict,
        reasons: [...new Set(reasons.map(({ code }) => code))],
      });
    });
    return rulings;
  }

  async #defaultOf(tenant: string): Promise<Fallback> {
    const record = await this.host.read(
      { principal: "", tenant, roles: [], admin: true },
      DEFAULT_POLICY_SESSION,
    );
    return {
      policy: this.host.compile(record?.binding?.policySource ?? DENY_ALL),
      facts: record?.binding?.facts ?? [],
    };
  }

  /** The same policy, evaluated within its tenant's share of time and with only its tenant's credentials. */
  #governed(policy: Policy): Policy {
    const evaluate = (query: PolicyQuery): Ruling[] => {
      const { tenant } = query.context;
      const rulings = this.#share.spend(tenant, () => policy.evaluate(query));
      rulings.forEach(({ transforms }, position) => {
        if (query.actions[position]?.kind === "http") this.#requireCredentials(tenant, transforms);
      });
      return rulings;
    };
    const { source, hash, rules, extensions, customFunctors } = policy;
    return {
      source,
      hash,
      rules,
      extensions,
      customFunctors,
      get warnings() {
        return policy.warnings;
      },
      locate: (line) => policy.locate(line),
      evaluate,
    };
  }

  #requireCredentials(tenant: string, ids: readonly string[]): void {
    const { credentials = {} } = this.#options;
    for (const id of ids) {
      if (!Object.hasOwn(credentials, id) || (credentials[id]?.tenants ?? [DEFAULT_TENANT]).includes(tenant))
        continue;
      throw new EngineError(
        "permission_denied",
        `The credential ${JSON.stringify(id)} is not for the tenant ${JSON.stringify(tenant)}.`,
      );
    }
  }
}
