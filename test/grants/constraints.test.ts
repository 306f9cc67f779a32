import { posix } from "node:path";
import { toJsonSchema, Validator } from "@langchain/core/utils/json_schema";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod/v3";
import { admittedValues, readConstraint } from "../../src/grants/constraints.js";
import { declaresPath, foldConstraints } from "../../src/grants/tool-schema.js";

const admits = (limit, args, path = "v") =>
  admittedValues(readConstraint(path, limit).constraint, args, true) !== undefined;

describe.each([
  {
    limit: ["c1", "42", 7],
    inside: ["c1", 7, ["c1", "42"], [["c1"]]],
    outside: [
      "c2",
      "C1",
      "c1 ",
      42,
      "7",
      null,
      undefined,
      [],
      ["c1", "c2"],
      ["c1", null],
      ["c1", []],
      { $ne: "" },
    ],
  },
  {
    limit: { min: 0, max: 100 },
    inside: [0, 100, 99.5, [1, 2]],
    outside: [-1, 100.01, "50", true, Number.NaN, [1, 101]],
  },
  { limit: { max: 100 }, inside: [-5], outside: [null, "", [], -Infinity] },
  {
    limit: { pathPrefix: "/data/acme/" },
    inside: [
      "/data/acme",
      "/data/acme/a..b.txt",
      "/data//acme/./x",
      "/data/acme/.env",
      "/data/acme/é 100%.txt",
    ],
    outside: [
      "/data/acme-old/x",
      "data/acme/x",
      "/data",
      "",
      "/data/acme/..",
      "/data/acme/../other",
      "/data/acme/link/../x",
      "/data/acme/..\\other",
      "/data/acme/%2e%2E/other",
      "/data/acme/%252e%252e%252fother",
      "/data/acme/．．/other",
      "/data/acme/x\0.png",
    ],
  },
  {
    limit: { pathPrefix: ["docs", "./notes"] },
    inside: ["docs/a", "./docs/a", "notes"],
    outside: ["/docs/a", "docs2", "."],
  },
  {
    limit: { urlPrefix: "https://api.example/v1/acme" },
    inside: ["https://api.example/v1/acme", "HTTPS://API.example:443/v1/acme/a%2Fb?next=../x#top"],
    outside: [
      "http://api.example/v1/acme",
      "https://api.example:8443/v1/acme",
      "https://api.example.evil.example/v1/acme",
      "https://api.example@evil.example/v1/acme",
      "https://user@api.example/v1/acme",
      "https://api.example\\@evil.example/../v1/acme",
      "https://api.example/v1/acme2",
      "https://api.example/v1/acme/../other",
      "https://api.example/v1/acme/..%2fother",
      "https://api.example/v1/acme/..;/other",
      "https://api.example/v1/acme/.\t./other",
      "https://evil.example/?https://api.example/v1/acme",
      "//api.example/v1/acme",
    ],
  },
  {
    limit: { urlPrefix: "s3://bucket" },
    inside: ["s3://bucket/key"],
    outside: ["s3://bucket2/key", "gs://bucket/key"],
  },
])("$limit", ({ limit, inside, outside }) => {
  test("admits what is inside", () => expect(inside.filter((v) => !admits(limit, { v }))).toEqual([]));
  test("refuses what is outside", () => expect(outside.filter((v) => admits(limit, { v }))).toEqual([]));
});

test("a path reaches every element, and only own members", () => {
  const path = "items[*].id";
  expect(admits(["a"], { items: [{ id: "a" }, { id: ["a"] }] }, path)).toBe(true);
  for (const items of [[{ id: "a" }, { id: "b" }], [{ id: "a" }, {}], [], "a", Object.create({ id: "a" })]) {
    expect(admits(["a"], { items }, path)).toBe(false);
  }
  expect(admits({ max: 9 }, { v: "abc" }, "v.length")).toBe(false);
});

test("an admitted path resolves below its prefix", () => {
  const piece = fc.constantFrom("/", "//", ".", "..", "a", "acme", "%2e", "%2f", "\\", " ");
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 7 }), (pieces) => {
      const v = `/data/acme${pieces.join("")}`;
      const resolved = posix.resolve(decodeURIComponent(v).replaceAll("\\", "/"));
      return !admits({ pathPrefix: "/data/acme" }, { v }) || `${resolved}/`.startsWith("/data/acme/");
    }),
    { numRuns: 3000 },
  );
});

describe("a folded schema", () => {
  const fold = (schema, resources) =>
    foldConstraints(
      schema,
      Object.entries(resources).map(([path, limit]) => readConstraint(path, limit).constraint),
    );

  test.each([
    ["zod 4", z],
    ["zod 3", z3 as unknown as typeof z],
  ])("from %s accepts what the grant does, and leaves the original alone", (_, zod) => {
    const party = zod.object({ id: zod.string().nullable().default("anyone") });
    const original = toJsonSchema(
      zod.object({
        from: party,
        to: party,
        lines: zod.array(zod.object({ cents: zod.number().max(500) })).optional(),
      }),
    );
    const before = JSON.stringify(original);
    const folded = fold(original, { "to.id": ["c1"], "lines.cents": { min: 1, max: 900 } });
    const accepts = (change) =>
      new Validator(JSON.parse(JSON.stringify(folded))).validate(
        JSON.parse(
          JSON.stringify({ from: { id: "x" }, to: { id: "c1" }, lines: [{ cents: 500 }], ...change }),
        ),
      ).valid;
    expect(accepts({})).toBe(true);
    const bad = [
      { to: { id: "c2" } },
      { to: { id: null } },
      { to: {} },
      { lines: undefined },
      { lines: [] },
      { lines: [{ cents: 501 }] },
      { lines: [{ cents: 0 }] },
    ];
    expect(bad.filter(accepts)).toEqual([]);
    expect(JSON.stringify(original)).toBe(before);
  });

  test("tells of prefixes in words", () => {
    const schema = { type: "object", properties: { file: { type: "string", description: "A file." } } };
    expect(fold(schema, { file: { pathPrefix: "/data" } }).properties).toEqual({
      file: { type: "string", description: "A file. Must be under /data." },
    });
  });

  test("copes with recursion and with maps", () => {
    const tree = {
      type: "object",
      properties: { id: { type: "string" }, children: { type: "array", items: { $ref: "#" } } },
    };
    expect(declaresPath(tree, "children.children.id")).toBe(true);
    expect(declaresPath(tree, "children.name")).toBe(false);
    expect(fold(tree, { "children.id": ["a"] })).toMatchObject({
      properties: { children: { items: { properties: { id: { enum: ["a"] } } } } },
    });
    const filtered = toJsonSchema(z.object({ filter: z.record(z.string(), z.string()) }));
    expect([declaresPath(filtered, "filter.owner"), declaresPath(filtered, "owner")]).toEqual([true, false]);
  });
});
