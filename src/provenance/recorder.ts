import { hash, randomUUID } from "node:crypto";
import { contentHash } from "../engine/content-hash.js";
import type { Snapshot } from "../engine/engine.js";
import { EngineError } from "../errors.js";
import { castShadow, matchesShadow, type Shadow } from "../lib/shadow.js";
import { compact } from "../policy/compact-content.js";
import type { NodeContent } from "../policy/graph-view.js";
import { withNotes } from "../policy/node-notes.js";
import type { Codec, Mark, Standing } from "./codec.js";
import { unattributedMessage } from "./sources.js";
import type { SessionTrace } from "./trace.js";

/** Keeps each request well within an engine's limits on batch size. */
export const BATCH = 256;

/** A node that one `session()` call has recorded or verified. */
interface Verified {
  origin: string;
  content: NodeContent | undefined;
  /** Of its message, and of the last edit of that. Middleware may hand on a new copy of either at every step. */
  shadow?: Shadow;
  edit?: { shadow: Shadow; encoded: NodeContent };
}

/** What a message object was when it was last identified. */
interface Sighting {
  message: object;
  node: string;
  shadow: Shadow;
  /** Stands for the session, without keeping its graph alive. */
  token: object;
  /** Lets a later turn present the mark without serializing the message again. */
  proof?: { entity: string | undefined; hash: Uint8Array } | undefined;
  unmarked: object | undefined;
}

/** The sightings of a list of messages, by position. */
export type Sightings = (Sighting | undefined)[];

const sightings = new WeakMap<object, Sighting>();

const sameContent = (a: NodeContent, b: NodeContent): boolean =>
  a.metadata === b.metadata &&
  a.role === b.role &&
  a.derivedFrom?.name === b.derivedFrom?.name &&
  a.derivedFrom?.arguments === b.derivedFrom?.arguments;

export interface Draft {
  /** As the codec encoded it. */
  content: NodeContent;
  standing: Standing;
  inputs: readonly string[];
}

/** Turns message objects into nodes of one session, and recognizes them again without encoding them. */
export class Recorder<Message extends object> {
  readonly session: SessionTrace;
  readonly codec: Codec<Message>;
  readonly #verified = new Map<string, Verified>();
  readonly #token = {};

  constructor(session: SessionTrace, codec: Codec<Message>) {
    this.session = session;
    this.codec = codec;
  }

  #unchanged(message: Message): Sighting | undefined {
    const sighting = sightings.get(message);
    return sighting && matchesShadow(this.codec.watched(message), sighting.shadow) ? sighting : undefined;
  }

  #withStanding(encoded: NodeContent, standing: Standing): NodeContent {
    return {
      text: encoded.text,
      agent: standing.agent || encoded.agent,
      role: standing.derived ? "agent" : encoded.role,
      tools: encoded.tools,
      derivedFrom: standing.tool ?? encoded.derivedFrom,
      entity: this.session.entity,
      metadata: withNotes(standing, encoded.metadata),
    };
  }

  /** Copies that are recognized as cheaply as the originals. */
  copies(messages: readonly Message[]): Message[] {
    return messages.map((message) => {
      const copy = this.codec.copy(message);
      const sighting = this.#unchanged(message);
      if (sighting) sightings.set(copy, { ...sighting, message: copy });
      return copy;
    });
  }

  /** Whether any session has identified this object. */
  wasSighted(message: Message): boolean {
    return sightings.has(message);
  }

  /** What a model is handed in place of `message`. `sighting` is one that it has just been found to match. */
  withoutMark(message: Message, sighting: Sighting | undefined): Message {
    if (!sighting) return this.codec.withoutMark(message);
    return (sighting.unmarked ??= this.codec.withoutMark(message)) as Message;
  }

  /** The node of an object that this session has identified and that has not changed since. */
  nodeOf(message: Message): string | undefined {
    const sighting = this.#unchanged(message);
    return sighting?.token === this.#token ? sighting.node : undefined;
  }

  /** `nodeOf` for each message. `recent` is brought up to date, and saves look-ups in a list much like the last. */
  recognize(messages: readonly Message[], recent: Sightings): (string | undefined)[] {
    recent.length = Math.min(recent.length, messages.length);
    return messages.map((message, index) => {
      const last = recent[index];
      if (last?.message === message && matchesShadow(this.codec.watched(message), last.shadow))
        return last.node;
      const sighting = this.#unchanged(message);
      return (recent[index] = sighting?.token === this.#token ? sighting : undefined)?.node;
    });
  }

  /** Whether this session was the last to identify the object, whatever has been done to it since. */
  owns(message: Message): boolean {
    return sightings.get(message)?.token === this.#token;
  }

  /** The node that an edited message used to be, if this session knows it. */
  formerNodeOf(message: Message): string | undefined {
    const sighting = sightings.get(message);
    if (sighting?.token === this.#token) return sighting.node;
    const node = this.codec.readMark(message)?.node;
    return node !== undefined && this.#verified.has(node) ? node : undefined;
  }

  contentOf(node: string): NodeContent | undefined {
    return this.#verified.get(node)?.content;
  }

  #knownEdit(message: Message): NodeContent | undefined {
    const edit = this.#verified.get(this.codec.readMark(message)?.node ?? "")?.edit;
    return edit && matchesShadow(this.codec.watched(message), edit.shadow) ? edit.encoded : undefined;
  }

  /** The codec's encoding, unless `verify` has made that of an equal message. */
  encode(message: Message): NodeContent {
    return this.#knownEdit(message) ?? this.codec.encode(message);
  }

  #sight(message: Message, node: string, proof?: Sighting["proof"]): void {
    const shadow = castShadow(this.codec.watched(message));
    const known = this.#verified.get(node);
    if (known) known.shadow = shadow;
    sightings.set(message, { message, node, shadow, token: this.#token, proof, unmarked: undefined });
  }

  /** Returns the node. */
  mark(message: Message, mark: Mark): string {
    this.codec.writeMark(message, mark);
    this.#sight(message, mark.node);
    return mark.node;
  }

  /** Takes `message` for `node`, whose mark it could not prove. */
  identify(message: Message, node: string): void {
    if (this.codec.hasMark(message)) this.codec.writeMark(message, undefined);
    this.#sight(message, node);
  }

  async #resolve(snapshots: readonly Snapshot[]): Promise<string[]> {
    const ids: string[] = [];
    for (let start = 0; start < snapshots.length; start += BATCH) {
      ids.push(...(await this.session.resolve(snapshots.slice(start, start + BATCH))));
    }
    return ids;
  }

  /** Records each draft as a new node. */
  async describe(drafts: readonly Draft[]): Promise<Mark[]> {
    const snapshots = drafts.map(({ content, standing, inputs }) => ({
      alias: randomUUID(),
      content: this.#withStanding(content, standing),
      inputs,
    }));
    const nodes = await this.#resolve(snapshots);
    return snapshots.map(({ alias: origin, content }, index) => {
      const node = nodes[index] as string;
      this.#verified.set(node, { origin, content: compact(content) });
      return { node, origin, standing: (drafts[index] as Draft).standing };
    });
  }

  /** Records and marks one message. */
  async record(message: Message, standing: Standing, inputs: readonly string[]): Promise<string> {
    this.codec.complete(message);
    const [mark] = await this.describe([{ content: this.codec.encode(message), standing, inputs }]);
    return this.mark(message, mark as Mark);
  }

  /** These get no mark. The same message gives the same node in every turn. */
  async recordUnattributed(messages: readonly Message[], { sight = true } = {}): Promise<string[]> {
    const snapshots = new Map<string, Snapshot>();
    const aliases = messages.map((message) => {
      const content = this.session.stamp(unattributedMessage(this.codec.encode(message)));
      const alias = `forebear:unattributed:${hash("sha256", content.metadata ?? "", "base64url")}`;
      snapshots.set(alias, { alias, content, inputs: [] });
      return alias;
    });
    const ids = await this.#resolve([...snapshots.values()]);
    const nodes = new Map([...snapshots.keys()].map((alias, index) => [alias, ids[index] as string]));
    return messages.map((message, index) => {
      const node = nodes.get(aliases[index] as string) as string;
      if (sight) this.#sight(message, node);
      return node;
    });
  }

  #compare(message: Message, mark: Mark, known: Verified, recorded: NodeContent): string | undefined {
    const encoded = this.codec.encode(message);
    if (known.origin === mark.origin && sameContent(recorded, this.#withStanding(encoded, mark.standing))) {
      this.#sight(message, mark.node);
      return mark.node;
    }
    known.edit = { shadow: castShadow(this.codec.watched(message)), encoded };
    return undefined;
  }

  /** The node of each message that is known or whose mark holds. An engine failure is thrown, never a miss. */
  async verify(messages: readonly Message[]): Promise<(string | undefined)[]> {
    const { entity } = this.session;
    const claims: Claim[] = [];
    const nodes = messages.map((message, index) => {
      const sighting = this.#unchanged(message);
      if (sighting?.token === this.#token) return sighting.node;
      const mark = this.codec.readMark(message);
      if (!mark) return undefined;
      const known = this.#verified.get(mark.node);
      if (known?.shadow && matchesShadow(this.codec.watched(message), known.shadow)) {
        this.#sight(message, mark.node);
        return mark.node;
      }
      if (this.#knownEdit(message)) return undefined;
      if (known?.content) return this.#compare(message, mark, known, known.content);
      const kept = sighting?.proof?.entity === entity ? sighting?.proof : undefined;
      const content = kept ? undefined : this.#withStanding(this.codec.encode(message), mark.standing);
      const hash = kept?.hash ?? contentHash(content as NodeContent);
      claims.push({ index, mark, content: content && compact(content), hash });
      return undefined;
    });
    for (let start = 0; start < claims.length; start += BATCH) {
      const batch = claims.slice(start, start + BATCH);
      for (const { index, mark, content, hash } of await this.session.failClosed(() =>
        accepted(this.session, batch),
      )) {
        this.#verified.set(mark.node, { origin: mark.origin, content });
        this.#sight(messages[index] as Message, mark.node, { entity, hash });
        nodes[index] = mark.node;
      }
    }
    return nodes;
  }
}

interface Claim {
  index: number;
  mark: Mark;
  content: NodeContent | undefined;
  hash: Uint8Array;
}

/** A rejection does not say which claim failed, so halves are tried: k bad among n cost O(k log n) calls. */
async function accepted(session: SessionTrace, claims: readonly Claim[]): Promise<Claim[]> {
  try {
    const references = claims.map(({ mark, hash }) => ({
      alias: mark.origin,
      baseId: mark.node,
      contentHash: hash,
    }));
    const ids = await session.bound.resolve(references);
    return claims.filter(({ mark }, index) => ids[index] === mark.node);
  } catch (error) {
    if (!(error instanceof EngineError) || error.code !== "rejected") throw error;
    if (claims.length === 1) return [];
    const half = claims.length >> 1;
    return [
      ...(await accepted(session, claims.slice(0, half))),
      ...(await accepted(session, claims.slice(half))),
    ];
  }
}
