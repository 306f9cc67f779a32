import type { Simplify } from "../lib/canonical.js";
import type { NodeContent, ToolRef } from "../policy/graph-view.js";
import type { NodeNotes } from "../policy/node-notes.js";

/** What a message's node says that the message itself does not. */
export interface Standing extends Pick<NodeNotes, "output" | "approvedBy"> {
  /** Middleware or a graph node wrote the message, so its role is "agent" whatever its type. */
  derived?: true;
  /** The call whose body produced it. */
  tool?: ToolRef;
  /** Its agent label, in place of the message's name. */
  agent?: string;
}

/** A claim that a message is a recorded node. It proves nothing until the engine has compared hashes. */
export interface Mark {
  node: string;
  origin: string;
  standing: Standing;
}

/** What a message says of itself, of which nothing is proven. */
export interface Claim {
  /** Who wrote it: a user or the app, a model or middleware, or a tool. "opaque" text stands for what is not there. */
  kind: "input" | "answer" | "result" | "opaque";
  calls: readonly { id?: string | undefined; name: string }[];
  /** For a result, its call. */
  answers?: { id: string | undefined; name: string | undefined };
}

/** All that provenance knows of a framework's messages. */
export interface Codec<Message extends object> {
  isMessage(value: unknown): value is Message;
  /** The messages anywhere inside a plain value. */
  within(value: unknown): Message[];
  /** An object as a checkpointer or a store would give it back. */
  asStored: Simplify;
  /** What `asStored` will make of an object once it has been through a checkpoint. */
  asRestored: Simplify;
  /** The message as a node, without its mark or any standing. Its metadata has every field that reaches a model. */
  encode(message: Message): NodeContent;
  /** The fields that `encode` reads, as they are, to notice an edit without encoding again. */
  watched(message: Message): unknown[];
  claimOf(message: Message): Claim;
  /** Whether `message` is `recorded`, a model's answer, under the name that its graph gave it. */
  isRenamed(message: Message, recorded: NodeContent): boolean;
  copy(message: Message): Message;
  /** Gives the message whatever its framework would add later, which would change it once it is recorded. */
  complete(message: Message): void;
  hasMark(message: Message): boolean;
  /** Undefined if there is none, or none in a form that this release knows. */
  readMark(message: Message): Mark | undefined;
  /** Undefined removes it. */
  writeMark(message: Message, mark: Mark | undefined): void;
  withoutMark(message: Message): Message;
}
