import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Decision } from "../../engine/decision.js";
import type {
  Binding,
  EngineSession,
  Match,
  Quote,
  Slice,
  Snapshot,
  TaintScope,
} from "../../engine/engine.js";
import type { Ledger, SessionKey } from "../../engine/ledger.js";
import { withRuleText } from "../../engine/rule-text.js";
import type { NodeContent } from "../../policy/graph-view.js";
import type { Action, Fact, Ruling } from "../../policy/types.js";
import {
  type BindResponse,
  type CheckRequestSchema,
  Engine,
  type SnapshotSchema,
  type TermsSchema,
} from "../generated/forebear/v1/engine_pb.js";
import { toAction, toFacts } from "../wire/actions.js";
import { fromGraph, toEvent } from "../wire/graph.js";
import { fromRuling } from "../wire/rulings.js";
import { UnknownTerms } from "../wire/status.js";
import { checkedIds, endedError, onePerAction } from "./answers.js";
import { type Connection, IDEMPOTENT, RESOLVING } from "./connection.js";
import { KnownLists } from "./known-lists.js";
import { remoteLedger } from "./ledger.js";
import { receiveResponse, toRequest } from "./send.js";

const {
  bind,
  resolve,
  carryTaint,
  findMessages,
  findQuotes,
  check,
  send,
  slice,
  saveDecision,
  deleteSession,
} = Engine.method;

type Terms = MessageInitShape<typeof TermsSchema>;
type CheckRequest = MessageInitShape<typeof CheckRequestSchema>;

/** A session on a Forebear server. Its calls are judged by its own policy and facts, whoever else binds the id. */
export class ForebearSession implements EngineSession {
  readonly key: SessionKey;
  readonly principal: string | undefined;
  readonly #connection: Connection;
  readonly #binding: Binding;
  readonly #reference: { id: string; incarnation: string };
  readonly #terms: Terms;
  readonly #termsId: string;
  readonly #lists = new KnownLists();
  /** A decision, as JSON, that the server has not acknowledged yet. `isOnItsWay` while a resolve carries it. */
  #waiting: { json: string; isOnItsWay: boolean } | undefined;
  #ledger: Ledger | undefined;
  #ended = false;

  static async open(connection: Connection, binding: Binding): Promise<ForebearSession> {
    const { id, named, policy, facts, entity } = binding;
    const customFunctors = [...policy.customFunctors];
    const terms = { policySource: policy.source, facts: toFacts(facts), entity, customFunctors };
    const bound = await connection.call(bind, { sessionId: id, terms, named }, IDEMPOTENT);
    return new ForebearSession(connection, binding, terms, bound);
  }

  private constructor(connection: Connection, binding: Binding, terms: Terms, bound: BindResponse) {
    this.key = { tenant: bound.identity?.tenant ?? "", id: binding.id };
    this.principal = bound.identity?.principal;
    this.#connection = connection;
    this.#binding = binding;
    this.#reference = { id: binding.id, incarnation: bound.incarnation };
    this.#terms = terms;
    this.#termsId = bound.termsId;
  }

  get ledger(): Ledger {
    return (this.#ledger ??= remoteLedger(this.#connection, this.#reference));
  }

  async resolve(snapshots: readonly Snapshot[]): Promise<string[]> {
    // Copied, so that what is learnt is what was sent, whatever the caller does to its arrays meanwhile.
    const sent = snapshots.map((each) => ("inputs" in each ? { ...each, inputs: [...each.inputs] } : each));
    const request = { session: this.#open(), snapshots: sent.map((snapshot) => this.#toSnapshot(snapshot)) };
    const carried = this.#waiting?.isOnItsWay ? undefined : this.#waiting;
    if (carried) carried.isOnItsWay = true;
    try {
      const answer = await this.#connection.call(
        resolve,
        { ...request, decisionJson: carried?.json },
        RESOLVING,
      );
      if (this.#waiting === carried) this.#waiting = undefined;
      const ids = checkedIds(answer.ids, sent);
      this.#lists.learn(sent, ids);
      return ids;
    } finally {
      if (carried) carried.isOnItsWay = false;
    }
  }

  async carryTaint({ from, except = [] }: TaintScope): Promise<string | undefined> {
    const request = { session: this.#open(), from: from && { ids: [...from] }, except: [...except] };
    return (await this.#connection.call(carryTaint, request, IDEMPOTENT)).value;
  }

  async findMessages(messages: readonly NodeContent[]): Promise<Match[]> {
    const request = { session: this.#open(), messages: messages.map((content) => toEvent("", content)) };
    return onePerAction((await this.#connection.call(findMessages, request, IDEMPOTENT)).matches, messages);
  }

  async findQuotes(texts: readonly string[]): Promise<Quote[][]> {
    const request = { session: this.#open(), texts: [...texts] };
    const answer = await this.#connection.call(findQuotes, request, IDEMPOTENT);
    return onePerAction(answer.texts, texts).map(({ quotes }) => quotes);
  }

  async check(inputs: readonly string[], actions: readonly Action[]): Promise<Ruling[]> {
    const { rulings } = await this.#judged(inputs, actions, (query) =>
      this.#connection.call(check, query, IDEMPOTENT),
    );
    return onePerAction(rulings, actions).map((ruling) => fromRuling(ruling, this.#binding.policy));
  }

  async slice(node: string, maxDepth?: number): Promise<Slice> {
    const request = { session: this.#open(), node, maxDepth: maxDepth === Infinity ? undefined : maxDepth };
    return fromGraph(await this.#connection.call(slice, request, IDEMPOTENT));
  }

  async saveDecision(decision: Decision, { beforeResolve = false } = {}): Promise<void> {
    this.#open();
    const json = JSON.stringify(withRuleText(decision, this.#binding.policy));
    if (beforeResolve && !this.#waiting) {
      this.#waiting = { json, isOnItsWay: false };
      return;
    }
    // The server lists decisions in the order in which they first arrive.
    await this.#saveWaiting();
    await this.#save(json);
  }

  async send(inputs: readonly string[], request: Request, facts: readonly Fact[]): Promise<Response> {
    const connection = this.#connection;
    const message = { request: await toRequest(request), facts: toFacts(facts) };
    return this.#judged(inputs, [], (query) =>
      receiveResponse(request, () =>
        connection.stream(send, { ...message, check: query }, connection.settings.sendTimeoutMs),
      ),
    );
  }

  async end(): Promise<void> {
    if (this.#ended) return;
    this.#ended = true;
    if (this.#binding.named) return this.#saveWaiting();
    await this.#connection.call(deleteSession, { session: { id: this.key.id }, routine: true }, IDEMPOTENT);
  }

  async #save(decisionJson: string): Promise<void> {
    await this.#connection.call(saveDecision, { session: this.#reference, decisionJson }, IDEMPOTENT);
  }

  /** Also if a resolve is carrying it, since that may yet fail. Saving it twice does no harm. */
  async #saveWaiting(): Promise<void> {
    const waiting = this.#waiting;
    if (!waiting) return;
    await this.#save(waiting.json);
    if (this.#waiting === waiting) this.#waiting = undefined;
  }

  #open(): { id: string; incarnation: string } {
    if (this.#ended) throw endedError(this.key.id);
    return this.#reference;
  }

  /** A replica that lacks the terms says so before it does anything, so asking again with them is safe. */
  async #judged<Answer>(
    inputs: readonly string[],
    actions: readonly Action[],
    ask: (query: CheckRequest) => Promise<Answer>,
  ): Promise<Answer> {
    const { prefix, rest } = this.#lists.split(inputs);
    const query = {
      session: this.#open(),
      termsId: this.#termsId,
      prefix,
      inputs: rest,
      actions: actions.map(toAction),
    };
    try {
      return await ask(query);
    } catch (error) {
      if (!(error instanceof UnknownTerms)) throw error;
      return ask({ ...query, terms: this.#terms });
    }
  }

  #toSnapshot(snapshot: Snapshot): MessageInitShape<typeof SnapshotSchema> {
    const { alias, baseId } = snapshot;
    if ("contentHash" in snapshot) return { event: { id: alias }, baseId, contentHash: snapshot.contentHash };
    const { prefix, rest } = this.#lists.split(snapshot.inputs);
    const inputs = rest.map((input) =>
      typeof input === "string"
        ? { source: input }
        : { source: input.source, attributes: { ...input, source: "" } },
    );
    return { event: toEvent(alias, snapshot.content), baseId, prefix, inputs };
  }
}
