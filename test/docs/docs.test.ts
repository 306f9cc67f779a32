import { existsSync } from "node:fs";
import { posix } from "node:path";
import { compilePolicy } from "forebear";
import { beforeAll, describe, expect, test } from "vitest";
import { fromRoot } from "../support/processes.js";
import { anchorsOf, linksOf, PAGES, samplesOf } from "./markdown.js";
import { typeErrors } from "./type-errors.js";

const allSamples = (language) => PAGES.flatMap((page) => samplesOf(page, language));

describe("TypeScript samples", () => {
  // The examples are compiled with the source, and the reference's fragments in api.test.ts.
  const samples = allSamples("ts").filter(
    ({ page, file }) => page !== "docs/api.md" && !file?.startsWith("examples/"),
  );
  const pathOf = ({ page, line, file }) => `${page.replace(/\W/g, "-")}/${file ?? `line-${line}.ts`}`;
  let errors: string[];

  beforeAll(() => {
    const files = samples.map((sample) => [pathOf(sample), "\n".repeat(sample.line) + sample.code]);
    const wrong = 'import { session } from "forebear";\nawait session({}, () => 1);';
    errors = typeErrors({ ...Object.fromEntries(files), "wrong.ts": wrong });
  });

  // One syntax error in any file stops the compiler before it checks types.
  test("a wrong sample is noticed", () => {
    expect(errors).toContainEqual(expect.stringMatching(/^wrong\.ts.*'policy' is missing/s));
  });

  test.each(samples.map(pathOf))("%s type-checks", (path) => {
    expect(errors.filter((error) => error.startsWith(path))).toEqual([]);
  });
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
