import type { NodeContent } from "../policy/graph-view.js";
import type { Action, Fact, Policy, Ruling } from "../policy/types.js";
import type { Decision } from "./decision.js";
import type { Ledger, SessionKey } from "./ledger.js";
import type { ListedDecision, ListedSession, ListQuery, Page } from "./listing.js";
import type { StoredDecision } from "./rule-text.js";

export const NODE_ID_PREFIX = "sasy:mv1:";

/** An edge with the attributes that the wire protocol allows. */
export interface InputEdge {
  source: string;
  messageIndex?: number;
  proximal?: boolean;
  entity?: string;
}

/** A source is a node id or an alias in the same batch. A bare one has its position and the node's entity. */
export type Input = string | InputEdge;

export type Snapshot =
  /** Records a version. Repeating it writes nothing and gives the same id. */
  | { alias: string; content: NodeContent; inputs: readonly Input[]; baseId?: string }
  /** A compact reference: gives `baseId` if that version has this alias and content hash. */
  | { alias: string; baseId: string; contentHash: Uint8Array };

export interface Binding {
  id: string;
  /** False if nothing can rejoin the session, so that `end` drops it. */
  named: boolean;
  policy: Policy;
  facts: readonly Fact[];
  /** These three are absent for an engine that authenticates. Defaults: "local", none, "default". */
  principal?: string;
  roles?: readonly string[];
  tenant?: string;
  entity?: string;
}

export interface StoredNode {
  id: string;
  content: NodeContent;
  principal?: string;
}

export interface Slice {
  nodes: StoredNode[];
  edges: (InputEdge & { destination: string })[];
}

/** Which taint `carryTaint` carries. */
export interface TaintScope {
  /** That of these nodes and their ancestors. Default: that of the whole session. */
  from?: readonly string[] | undefined;
  /** Less that which these nodes already have. */
  except?: readonly string[] | undefined;
}

/** A passage of a text, from `start` up to `end` in UTF-16 units, that was first written in `node`. */
export interface Quote {
  node: string;
  start: number;
  end: number;
}

/** What a session has recorded with the content of one message. */
export interface Match {
  /** Each node that the message, or a piece of it, may be. Empty if it is unknown. */
  nodes: string[];
  /** The one that it is, by its place in the conversation. Absent if that does not tell. */
  meant?: string | undefined;
}

/** A bound session. Failures are `EngineError`, or `PolicyError` if the policy fails to evaluate. */
export interface EngineSession {
  readonly key: SessionKey;
  /** Undefined if the engine does not tell. */
  readonly principal: string | undefined;
  /** The engine's own ledger, if it has one. */
  readonly ledger: Ledger | undefined;
  /** Atomic. Ids come in request order. A batch that breaks a rule fails with the code `rejected`. */
  resolve(snapshots: readonly Snapshot[]): Promise<string[]>;
  /** One ruling per action. An input that is not a node of this session fails with `unknown_node`. */
  check(inputs: readonly string[], actions: readonly Action[]): Promise<Ruling[]>;
  /** A node and its ancestors, with every edge between them. */
  slice(node: string, maxDepth?: number): Promise<Slice>;
  /** Releases this handle. Other handles on a named session go on, and its graph stays. */
  end(): Promise<void>;
  /**
   * Records a node that has the taint of others and none of their evidence. Undefined if there is no taint to
   * carry. What was behind released findings stays so.
   */
  carryTaint?(scope: TaintScope): Promise<string | undefined>;
  /** For each text, the passages that a model, middleware or a declared source wrote before any user did. */
  findQuotes?(texts: readonly string[]): Promise<Quote[][]>;
  /** Recognizes the messages of a conversation, in their order, by their content. */
  findMessages?(messages: readonly NodeContent[]): Promise<Match[]>;
  /**
   * Keeps a decision for later explanation, replacing one with the same id. Absent if the engine cannot.
   * `beforeResolve` says that the caller is about to record something. The decision may then wait for that call,
   * and is kept once the next `resolve`, `saveDecision` or `end` has succeeded.
   */
  saveDecision?(decision: Decision, options?: { beforeResolve?: boolean }): Promise<void>;
  /**
   * Checks one HTTP request, adds the credentials that its transforms name, and sends it without following
   * redirects. A denial is a 403 response.
   */
  send?(inputs: readonly string[], request: Request, facts: readonly Fact[]): Promise<Response>;
}

/**
 * All that is kept of a session, in space linear in its messages.
 *
 * @example
 * const kept: SessionRecord | undefined = await localEngine().readSession({ tenant: "default", id: "ticket-42" });
 * for (const { content } of kept?.nodes ?? []) console.log(content.role, content.text);
 */
export interface SessionRecord {
  id: string;
  tenant: string;
  /** In recording order. `inputs` is an index into `lists`. */
  nodes: (StoredNode & { inputs?: number })[];
  /** Input lists with shared prefixes: the list `previous`, then the node at index `source`. */
  lists: { previous?: number; source: number }[];
  /** Every decision other than a plain allow, oldest first. */
  decisions: StoredDecision[];
  ledger: [key: string, value: string][];
  /** What was bound last. */
  binding?: { policySource: string; facts: Fact[]; principal: string; roles: string[]; entity?: string };
}

/**
 * Where graphs live and policies are evaluated.
 *
 * @example
 * const engine: Engine = localEngine();
 * await session({ policy, engine }, () => agent.invoke({ messages }));
 * await engine.close();
 */
export interface Engine {
  /** True if principal, roles and tenant come from the engine's authentication. */
  readonly authenticates: boolean;
  /** The tenant that an engine which authenticates puts this client in. Undefined if it does not tell. */
  ownTenant?(): Promise<string | undefined>;
  bind(binding: Binding): Promise<EngineSession>;
  /** Undefined if there is no such session. */
  readSession(key: SessionKey): Promise<SessionRecord | undefined>;
  /** Absent if the engine cannot list. */
  listSessions?(query: ListQuery): Promise<Page<ListedSession>>;
  listDecisions?(query: ListQuery): Promise<Page<ListedDecision>>;
  /** Removes the graph, binding, decisions and ledger entries. Handles that are still open fail from then on. */
  deleteSession(key: SessionKey): Promise<void>;
  /** The ledger, for use without a bound session. Undefined if the engine has none. */
  openLedger(): Promise<Ledger | undefined>;
  /** Releases connections and files. */
  close(): Promise<void>;
}
