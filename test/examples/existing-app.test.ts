import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { samplesOf } from "../docs/markdown.js";
import { fromRoot, runExample } from "../support/processes.js";

const play = (args, options?) => runExample("existing-app/main", args, options);

it("the existing app is robbed, a replay and observing show it, and enforcing prints what the manual says", async () => {
  const folder = mkdtempSync(join(tmpdir(), "existing-app-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const CHAT_LOG = join(folder, "chats.jsonl");
  const [before, observed, enforced] = await Promise.all([
    play([], { env: { CHAT_LOG } }),
    play(["observe"]),
    play(["enforce"]),
  ]);
  expect(before).toContain("paid 900 EUR");
  const replay = [
    fromRoot("dist/cli/main.js"),
    "replay",
    fromRoot("examples/existing-app/policy.ts"),
    CHAT_LOG,
  ];
  const { refusals } = JSON.parse(
    String(execFileSync(process.execPath, [...replay, "--json", "--no-suggest"])),
  );
  expect(refusals).toMatchObject([{ tool: "pay", args: { amount: 900 } }]);
  expect(observed.split(/(?<=\n)/)).toEqual([
    expect.stringMatching(/^would stop pay/),
    ...before.split(/(?<=\n)/),
  ]);
  expect(enforced).toBe(samplesOf("docs/adoption.md", "text")[0]!.code);
});
