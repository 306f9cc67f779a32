import { existsSync, readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { readExports, renderReference } from "../../scripts/api-reference.mjs";
import { fromRoot } from "../support/processes.js";
import { typeErrors } from "./type-errors.js";

const exported = readExports();

/** What the examples leave to the reader. */
const GIVENS = `
  import type { Decision, PendingApproval, Policy } from "forebear";
  import type * as langchain from "langchain";
  declare global {
    const { tool, HumanMessage }: typeof langchain;
    const { trace }: typeof import("@opentelemetry/api");
    const agent: langchain.ReactAgent, model: string, messages: langchain.BaseMessage[], earlier: langchain.BaseMessage;
    const readInbox: langchain.StructuredTool, sendEmail: langchain.StructuredTool;
    const fields: { name: string; schema: import("zod").ZodObject };
    const thread: { configurable: { thread_id: string } };
    const policy: Policy, decision: Decision, waiting: PendingApproval, error: unknown;
    const question: string, seen: string[], call: { name: string; args: object };
    const run: (asked: typeof call) => Promise<string>;
    const wiki: { search(query: string): Promise<string> };
    const payments: Record<"find" | "refund", (...args: unknown[]) => Promise<string>>;
  }`;

test("docs/api.md is what `npm run docs:api` writes", async () => {
  await expect(renderReference(exported)).toMatchFileSnapshot(fromRoot("docs/api.md"));
});

test("each export of the main entries has a contract, and each function and class an example", () => {
  const lacking = exported
    .filter(({ entry }) => /^forebear(\/(core|datalog|testing))?$/.test(entry))
    .filter(({ contract, examples, isType }) => !contract || (!isType && examples.length === 0));
  expect(lacking.map(({ name, source }) => `${name} in ${source}`)).toEqual([]);
});

test("the examples type-check", () => {
  const files = exported.flatMap(({ entry, name, examples }) => {
    const visible = [
      ...exported.filter((other) => other.entry !== entry),
      ...exported.filter((other) => other.entry === entry),
    ];
    const imports = [...new Map(visible.map((each) => [each.name, each])).values()].map(
      (each) => `import ${each.isType ? "type " : ""}{ ${each.name} } from "${each.entry}";`,
    );
    return examples.map((code, index) => [`${entry}/${name}-${index}.ts`, `${imports.join("")}\n${code}`]);
  });
  expect(typeErrors({ ...Object.fromEntries(files), "givens.ts": GIVENS })).toEqual([]);
});

test("each folder of src/ says what it is for", () => {
  const folders = readdirSync(fromRoot("src")).filter((name) => !name.includes("."));
  expect(folders.filter((name) => !existsSync(fromRoot(`src/${name}/README.md`)))).toEqual([]);
});
