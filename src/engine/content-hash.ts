import { hash } from "node:crypto";
import type { NodeContent, Role, ToolRef } from "../policy/graph-view.js";

/** The wire protocol's number for each role. */
export const ROLE_NUMBERS: Readonly<Record<Role, number>> = { system: 0, user: 1, llm: 2, agent: 3 };

const DOMAIN = "sasy:event-content:v1\0";
const LONE_SURROGATE = /\p{Surrogate}/u;
const scratch = Buffer.allocUnsafeSlow(256 * 1024);

const varintLength = (value: number): number => Math.ceil((32 - Math.clz32(value | 1)) / 7);
const fieldLength = (payload: number): number => 1 + varintLength(payload) + payload;
const toolLength = (tool: ToolRef): number =>
  fieldLength(Buffer.byteLength(tool.name)) + fieldLength(Buffer.byteLength(tool.arguments));

/** Writes the few protobuf field kinds that an Event has. */
class EventWriter {
  #bytes = scratch;
  #length = scratch.write(DOMAIN);

  get written(): Buffer {
    return this.#bytes.subarray(0, this.#length);
  }

  number(field: number, value: number): void {
    this.#header(field << 3, value, 0);
  }

  string(field: number, value: string | undefined): void {
    if (value === undefined) return;
    const size = Buffer.byteLength(value);
    this.#header((field << 3) | 2, size, size);
    if (value.isWellFormed()) this.#length += this.#bytes.write(value, this.#length);
    else this.#illFormed(value);
  }

  tool(field: number, tool: ToolRef): void {
    this.#header((field << 3) | 2, toolLength(tool), 0);
    this.string(1, tool.name);
    this.string(2, tool.arguments);
  }

  /** WTF-8. Plain UTF-8 turns each lone surrogate into U+FFFD, so different strings would share a hash. */
  #illFormed(value: string): void {
    let position = 0;
    for (const run of value.split(LONE_SURROGATE)) {
      this.#length += this.#bytes.write(run, this.#length);
      position += run.length;
      if (position === value.length) return;
      const unit = value.charCodeAt(position++);
      this.#bytes[this.#length++] = 0xed;
      this.#bytes[this.#length++] = 0x80 | ((unit >> 6) & 0x3f);
      this.#bytes[this.#length++] = 0x80 | (unit & 0x3f);
    }
  }

  #header(tag: number, value: number, reserve: number): void {
    const needed = this.#length + 1 + varintLength(value) + reserve;
    if (needed > this.#bytes.length) this.#bytes = Buffer.concat([this.written], needed * 2);
    this.#bytes[this.#length++] = tag;
    let rest = value;
    for (; rest > 0x7f; rest >>>= 7) this.#bytes[this.#length++] = (rest & 0x7f) | 0x80;
    this.#bytes[this.#length++] = rest;
  }
}

function encode(content: NodeContent): Buffer {
  const writer = new EventWriter();
  writer.string(1, content.text);
  writer.string(2, content.agent);
  if (content.role !== undefined) writer.number(3, ROLE_NUMBERS[content.role]);
  for (const tool of content.tools ?? []) writer.tool(5, tool);
  if (content.derivedFrom) writer.tool(6, content.derivedFrom);
  writer.string(9, content.entity);
  writer.string(10, content.metadata);
  return writer.written;
}

/** The wire protocol's content hash: SHA-256 of a tag and the Event's protobuf bytes. */
export function contentHash(content: NodeContent): Uint8Array {
  return hash("sha256", encode(content), "buffer");
}

/** The same hash in base64, which is cheaper to keep than a buffer. */
export function contentDigest(content: NodeContent): string {
  return hash("sha256", encode(content), "base64");
}
