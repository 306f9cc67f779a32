import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { contentHash } from "../../src/engine/content-hash.js";

const hex = (content) => Buffer.from(contentHash(content)).toString("hex");
const hashOfBytes = (...parts) =>
  createHash("sha256")
    .update(Buffer.concat([Buffer.from("sasy:event-content:v1\0"), ...parts]))
    .digest("hex");

test("matches the wire protocol's vectors", () => {
  expect(hex({})).toBe("7caf6b69c70cfa1e7aa15a8720643b70a7199a0b96ee26eb938dac1dc0ba3116");
  expect(hex({ text: "hi", role: "system" })).toBe(
    "ac593e6ba4022396ad7be283c1aa4ebb7da1e53454b100ab1d8fecfc2621d147",
  );
  const result = {
    text: "ok",
    agent: "ls",
    role: "agent",
    derivedFrom: { name: "ls", arguments: "{}" },
    metadata: "{}",
  };
  expect(hex(result)).toBe("454f0cd11a9269f2b4168fe24cd51b36f7698715ab4b26587d980363520401c6");
});

test.each([
  [127, "7f"],
  [128, "8001"],
  [16_384, "808001"],
  [3_000_000, "c08db701"],
])("encodes a text of %i bytes", (length, varint) => {
  const text = "x".repeat(length);
  expect(hex({ text, agent: "a" })).toBe(
    hashOfBytes(Buffer.from(`0a${varint}`, "hex"), Buffer.from(text), Buffer.from("120161", "hex")),
  );
});

test("writes a lone surrogate as its own three bytes and a pair as UTF-8", () => {
  expect(hex({ text: "\ud800😀\udfff" })).toBe(hashOfBytes(Buffer.from("0a0aeda080f09f9880edbfbf", "hex")));
});

test("gives different content different hashes", () => {
  const text = fc.string({
    unit: fc.constantFrom("\0", "\ud800", "\ud801", "\udc00", "\ufffd", "\x12"),
    maxLength: 3,
  });
  const tool = fc.record({ name: text, arguments: text });
  const content = fc.record(
    {
      text,
      agent: text,
      entity: text,
      metadata: text,
      derivedFrom: tool,
      tools: fc.array(tool, { minLength: 1 }),
    },
    { requiredKeys: [] },
  );
  const samples = [
    ...fc.sample(content, { seed: 1, numRuns: 3000 }),
    ...fc.sample(fc.record({ text }), { seed: 2, numRuns: 3000 }),
  ];
  expect(new Set(samples.map(hex)).size).toBe(new Set(samples.map((sample) => JSON.stringify(sample))).size);
});
