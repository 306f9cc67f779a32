import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Pregel } from "@langchain/langgraph/pregel";
import { instrument } from "forebear";
import { expect, it, vi } from "vitest";
import { PRIVATE_KEYS } from "../../src/langchain/hooks/shapes.js";
import { ask, READ, world } from "../support/world.js";

instrument();

const root = join(import.meta.dirname, "../..");
const textsIn = (folder, extension) =>
  (readdirSync(join(root, folder), { recursive: true }) as string[])
    .filter((file) => file.endsWith(extension))
    .map((file) => [file, readFileSync(join(root, folder, file), "utf8")] as const);
const matches = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);

const shapes = readFileSync(join(root, "src/langchain/hooks/shapes.ts"), "utf8");
const members = matches(shapes, /^export interface (.*?)^\}/gms).flatMap((body) =>
  matches(body, /^ {2}(?:readonly )?(\w+)\??[(:]/gm),
);
const listed = [...members, ...PRIVATE_KEYS, ...matches(shapes, /^export const [A-Z_]+ = "(.*)"/gm)];

it("the installed packages have each name that shapes.ts lists", () => {
  const packages = [
    "langchain",
    "@langchain/core",
    "@langchain/langgraph",
    "@langchain/langgraph-checkpoint",
    "deepagents",
  ];
  const code = packages.flatMap((name) => textsIn(`node_modules/${name}/dist`, ".js"));
  expect(listed.length).toBeGreaterThan(100);
  expect(listed.filter((name) => name !== "sasy" && !code.some(([, text]) => text.includes(name)))).toEqual(
    [],
  );
});

it("the adapter uses no private name that shapes.ts lacks", () => {
  const pattern =
    /(?:[."]|Symbol\.for\(")((?:_{1,2}|lc_|lg_|langgraph_)[a-zA-Z]\w*|(?<=Symbol\.for\(")[^"]+)/g;
  const unlisted = textsIn("src/langchain", ".ts").flatMap(([file, text]) =>
    matches(text, pattern)
      .filter((name) => !listed.includes(name) && !name.includes("forebear"))
      .map((name) => `${file}: ${name}`),
  );
  expect(unlisted).toEqual([]);
});

it("a run whose loop lacks a member is refused", async () => {
  const prototype = Pregel.prototype as any;
  const hooked = prototype._runLoop;
  const spy = vi.spyOn(prototype, "_runLoop").mockImplementation(function (this: unknown, parameters: any) {
    delete parameters.loop.cache;
    return hooked.call(this, parameters);
  });
  const w = world();
  const running = w.run(() => w.agent([READ, "ok"]).invoke(ask())).finally(() => spy.mockRestore());
  await expect(running).rejects.toMatchObject({ code: "unsupported_version", message: /PregelLoop\.cache/ });
  expect(w.effects).toEqual([]);
});
