import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { MultiServerMCPClient } from "@langchain/mcp-adapters";
import { afterAll, expect, it } from "vitest";
import { ask, markOf, toolMessages, world } from "../support/world.js";

const folder = mkdtempSync(join(tmpdir(), "forebear-mcp-"));
const outbox = join(folder, "outbox");
const args = [fileURLToPath(new URL("../support/mcp-server.mjs", import.meta.url)), outbox];
const client = new MultiServerMCPClient({
  prefixToolNameWithServerName: false,
  mcpServers: { vault: { transport: "stdio", command: process.execPath, args } },
});
const tools = await client.getTools();
afterAll(async () => {
  await client.close();
  rmSync(folder, { recursive: true });
});

it.each([false, true])(
  "MCP tools are checked, and only a success is evidence (failing: %s)",
  async (fail) => {
    const w = world();
    const publish = (text) => ({ name: "publish", args: { text } });
    const agent = w.agent(
      [publish(`before ${fail}`), { name: "read_secret", args: { fail } }, publish("after"), "ok"],
      { tools },
    );
    const [, read] = toolMessages(await w.run(() => agent.invoke(ask())));
    expect(w.verdicts()).toEqual(["allow", "tainted"]);
    expect(read.text).toContain("7312");
    expect(markOf(read).tool).toEqual(
      fail ? undefined : { name: "read_secret", arguments: '{"fail":false}' },
    );
    expect(readFileSync(outbox, "utf8").trim().split("\n").at(-1)).toBe(`before ${fail}`);
  },
);
