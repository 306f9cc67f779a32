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
    const { writeFile }: typeof import("node:fs/promises");
    const mcpClient: import("@langchain/mcp-adapters").MultiServerMCPClient;
    const apiKey: string, billingKey: string, databaseUrl: string, connectionString: string, header: string;
    const issuer: string, audience: string, clientId: string, clientSecret: string, userToken: string;
    const keys: URL, privateKey: string, request: Request, args: unknown;
    const getToken: () => string, runSupervisor: () => void, currentUser: () => { token: string };
    const server: import("forebear/remote").Server, verify: import("forebear/tokens").TokenVerifier;
    const vault: Record<"userToken" | "issue", (...args: unknown[]) => Promise<string>>;
    const logger: Record<import("forebear/remote").LogLevel, (fields: object, event: string) => void>;
    const pg: typeof import("pg"), { readFileSync }: typeof import("node:fs");
    const payments: Record<"find" | "refund", (...args: unknown[]) => Promise<string>>;
  }`;

test("docs/api.md is what `npm run docs:api` writes", async () => {
  await expect(renderReference(exported)).toMatchFileSnapshot(fromRoot("docs/api.md"));
});

test("each export has a contract and an example", () => {
  const lacking = exported.filter(({ contract, examples }) => !contract || examples.length === 0);
  expect(lacking.map(({ name, source }) => `${name} in ${source}`)).toEqual([]);
});

test("the examples type-check", () => {
  const files = exported.flatMap(({ entry, name, examples, isType }) => {
    const visible = [
      ...exported.filter((other) => other.entry !== entry),
      ...exported.filter((other) => other.entry === entry),
    ];
    const imports = [...new Map(visible.map((each) => [each.name, each])).values()].map(
      (each) => `import ${each.isType ? "type " : ""}{ ${each.name} } from "${each.entry}";`,
    );
    // A function and a type may differ only in case, which the compiler does not accept of two files.
    const stem = `${entry}/${isType ? "type-" : ""}${name}`;
    return examples.map((code, index) => [`${stem}-${index}.ts`, `${imports.join("")}\n${code}`]);
  });
  expect(typeErrors({ ...Object.fromEntries(files), "givens.ts": GIVENS })).toEqual([]);
});

test("each folder of src/ says what it is for", () => {
  const folders = readdirSync(fromRoot("src")).filter((name) => !name.includes("."));
  expect(folders.filter((name) => !existsSync(fromRoot(`src/${name}/README.md`)))).toEqual([]);
});
