import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join, posix } from "node:path";
import { compilePolicy } from "forebear";
import { beforeAll, describe, expect, test } from "vitest";
import { fromRoot } from "../support/processes.js";
import { anchorsOf, linksOf, PAGES, samplesOf } from "./markdown.js";

const allSamples = (language) => PAGES.flatMap((page) => samplesOf(page, language));

describe("TypeScript samples", () => {
  const samples = allSamples("ts");
  /** What the README's first sample leaves to the reader. */
  const GIVENS = `
    declare const model: import("@langchain/core/language_models/chat_models").BaseChatModel;
    declare const tools: import("@langchain/core/tools").StructuredTool[];
    declare const messages: import("@langchain/core/messages").BaseMessage[];`;
  let errors: string[];

  beforeAll(() => {
    // Inside the checkout, so that the samples find its packages.
    mkdirSync(fromRoot(".cache"), { recursive: true });
    const cwd = mkdtempSync(fromRoot(".cache/samples-"));
    for (const [index, { page, line, code }] of samples.entries()) {
      const givens = index === 0 && page === "README.md" ? GIVENS : "";
      writeFileSync(join(cwd, `sample-${index}.ts`), `${"\n".repeat(line)}${code}${givens}`);
    }
    writeFileSync(join(cwd, "wrong.ts"), 'import { session } from "forebear";\nawait session({}, () => 1);');
    const config = {
      extends: "../../tsconfig.json",
      compilerOptions: { moduleDetection: "force" },
      include: ["."],
    };
    writeFileSync(join(cwd, "tsconfig.json"), JSON.stringify(config));
    const { stdout } = spawnSync(fromRoot("node_modules/.bin/tsc"), ["--pretty", "false"], {
      cwd,
      encoding: "utf8",
    });
    rmSync(cwd, { recursive: true });
    errors = stdout.split(/\n(?=\S)/);
  });

  // One syntax error in any file stops the compiler before it checks types.
  test("a wrong sample is noticed", () => {
    expect(errors).toContainEqual(expect.stringMatching(/^wrong\.ts.*'policy' is missing/s));
  });

  test.each(samples.map(({ page, line }, index) => [`${page}:${line}`, index]))(
    "%s type-checks",
    (_, index) => {
      expect(errors.filter((error) => error.startsWith(`sample-${index}.ts`))).toEqual([]);
    },
  );
});

test.each(allSamples("datalog").map(({ page, line, code }) => [`${page}:${line}`, code]))(
  "the policy at %s compiles",
  (_, code) => {
    const declared = [...code.matchAll(/^\.functor\s+(\w+)/gm)];
    const functors = Object.fromEntries(declared.map(([, name]) => [name, () => 0]));
    expect(() => compilePolicy(code, { functors })).not.toThrow();
  },
);

test.each(PAGES)("the links of %s resolve", (page) => {
  const broken = linksOf(page).filter((link) => {
    if (/^[a-z]+:/.test(link)) return false;
    const [path, anchor] = decodeURI(link).split("#");
    const target = path ? posix.join(posix.dirname(page), path) : page;
    if (target.startsWith("../") || !existsSync(fromRoot(target))) return true;
    return anchor !== undefined && target.endsWith(".md") && !anchorsOf(target).includes(anchor);
  });
  expect(broken).toEqual([]);
});

test("the README links to every page of the manual", () => {
  const linked = linksOf("README.md").map((link) => link.split("#")[0]);
  expect(PAGES.filter((page) => page.startsWith("docs/") && !linked.includes(page))).toEqual([]);
});
