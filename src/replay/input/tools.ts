/** The tools that a command's options name: those of modules, of JSON files and of MCP servers. */

import { messageOf } from "../../datalog/source.js";
import { schemaAsJson } from "../../langchain/adapter.js";
import { type ListedTool, listTools, type ToJsonSchema } from "../../toolset/list.js";
import { readItems } from "../logs/json-stream.js";
import { InputError } from "./input-error.js";
import { importExports, isModule } from "./modules.js";

export interface ToolFlags {
  tools?: string[] | undefined;
  /** Commands that start MCP servers. */
  mcp?: string[] | undefined;
  /** What the app's client puts before the names of their tools. */
  mcpPrefix?: string | undefined;
}

const EXPECTED =
  "expected tools of LangChain or the AI SDK, an agent, or their JSON as a provider or an MCP server has it";
const asIs: ToJsonSchema = (schema) => schema;

function toolsIn(source: string, ...args: Parameters<typeof listTools>): ListedTool[] {
  try {
    const tools = listTools(...args);
    if (tools.length === 0) throw new Error(`no tool was found: ${EXPECTED}`);
    return tools;
  } catch (error) {
    throw new InputError(messageOf(error), { file: source });
  }
}

async function fromFile(file: string): Promise<ListedTool[]> {
  if (isModule(file)) {
    const exported = await importExports(file);
    // An app that uses only `forebear/core` has no LangChain.
    await import("../../langchain/load-adapter.js").catch((error: NodeJS.ErrnoException) => {
      if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
    });
    return toolsIn(file, Object.fromEntries(exported), schemaAsJson, false);
  }
  const values: unknown[] = [];
  let isList = true;
  for await (const { value, array } of readItems(file)) {
    values.push(value);
    isList &&= array !== undefined;
  }
  // Any JSON object may have a name, as package.json does.
  return toolsIn(file, values, asIs, isList);
}

/** Starts a server, lists its tools and calls none. */
async function fromServer(command: string, prefix: string): Promise<ListedTool[]> {
  const [{ Client }, { StdioClientTransport }] = await Promise.all([
    import("@modelcontextprotocol/client"),
    import("@modelcontextprotocol/client/stdio"),
  ]).catch(() => {
    throw new InputError("--mcp needs a package: npm install --save-dev @modelcontextprotocol/client");
  });
  const shell =
    process.platform === "win32"
      ? { command: "cmd", args: ["/c", command] }
      : { command: "sh", args: ["-c", command] };
  const client = new Client({ name: "forebear", version: "1" });
  try {
    await client.connect(new StdioClientTransport({ ...shell, env: process.env as Record<string, string> }));
    const { tools } = await client.listTools();
    return toolsIn(
      command,
      tools.map((tool) => ({ ...tool, name: prefix + tool.name })),
      asIs,
    );
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw new InputError(
      `the MCP server ${JSON.stringify(command)} did not list its tools: ${messageOf(error)}`,
    );
  } finally {
    await client.close();
  }
}

/** `names` are tools of which nothing else is known. */
export async function readTools(
  { tools = [], mcp = [], mcpPrefix = "" }: ToolFlags,
  names: string[] = [],
): Promise<ListedTool[]> {
  const listed: ListedTool[] = [];
  for (const file of tools) listed.push(...(await fromFile(file)));
  for (const command of mcp) listed.push(...(await fromServer(command, mcpPrefix)));
  const all = [...listed.map(({ hints, ...tool }) => ({ ...tool, annotations: hints })), ...names];
  return toolsIn([...tools, ...mcp].join(", "), all, asIs);
}
