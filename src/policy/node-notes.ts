import type { NodeContent } from "./graph-view.js";

/**
 * What Forebear knows of a node beyond the wire protocol's fields. Notes are the `forebear` member of the
 * node's metadata, so they are hashed with it and any engine stores them. A message cannot forge them,
 * because every key that comes from a message is prefixed.
 */
export interface NodeNotes {
  /** The tool whose call this node answers, unless the call was denied. */
  output?: string;
  /** Who approved that call. */
  approvedBy?: string;
  /** The node holds a sub-agent's validated findings, which have no free text. */
  released?: true;
  /** The text came by no tool call: the app declared it untrusted, or a user attached it. */
  declared?: true;
  /** The source whose taint this node carries into a later run. */
  copyOf?: string;
}

const PREFIX = '{"forebear":';
const NO_NOTES: NodeNotes = Object.freeze({});
const FLAT_OBJECT = /\{(?:"(?:[^"\\]|\\.)*"|[^"{}])*\}/y;

/** Puts `notes` in front of `metadata`, the JSON text of an object. */
export function withNotes(notes: NodeNotes, metadata = "{}"): string {
  const { approvedBy, output, released, declared, copyOf } = notes;
  const encoded = JSON.stringify({ approvedBy, output, released, declared, copyOf });
  if (encoded === "{}") return metadata;
  return PREFIX + encoded + (metadata === "{}" ? "}" : `,${metadata.slice(1)}`);
}

/** Under this key, content whose metadata is costly to read has its notes ready. */
export const NOTES = Symbol("notes");

/** Reads notes without parsing the rest of the metadata, which other clients may fill with anything. */
export function readNotes(content: NodeContent & { [NOTES]?: NodeNotes }): NodeNotes {
  if (content[NOTES]) return content[NOTES];
  const { metadata } = content;
  if (!metadata?.startsWith(PREFIX)) return NO_NOTES;
  FLAT_OBJECT.lastIndex = PREFIX.length;
  try {
    const { output, approvedBy, released, declared, copyOf } = JSON.parse(
      FLAT_OBJECT.exec(metadata)?.[0] ?? "{}",
    );
    return {
      ...(typeof output === "string" && { output }),
      ...(typeof approvedBy === "string" && { approvedBy }),
      ...(released === true && { released }),
      ...(declared === true && { declared }),
      ...(typeof copyOf === "string" && { copyOf }),
    };
  } catch {
    return NO_NOTES;
  }
}
