import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { fromRoot } from "../support/processes.js";

const BASE = ["lib", "datalog", "policy", "engine"];
const CORE = ["audit", "grants", "toolset", "provenance", "session"];
const ALL = [...BASE, "remote", ...CORE, "egress", "langchain"];
const MAY_IMPORT = {
  lib: [],
  datalog: ["lib"],
  policy: ["lib", "datalog"],
  engine: ["lib", "datalog", "policy", "pg", "better-sqlite3"],
  remote: [...BASE, "@grpc/grpc-js"],
  audit: BASE,
  grants: [...BASE, "audit"],
  toolset: ["lib", "datalog", "policy", "grants"],
  provenance: [...BASE, "toolset"],
  session: [...BASE, "audit", "grants", "toolset", "provenance"],
  egress: [...BASE, ...CORE],
  langchain: ["lib", "policy", "engine", ...CORE, "egress", "langchain/hub", "@langchain/core/tools"],
  replay: ALL,
  explain: [...ALL, "replay"],
  cli: [...ALL, "replay", "explain"],
};
const FOLDERS = Object.keys(MAY_IMPORT);
const PACKAGES = [
  "pg",
  "better-sqlite3",
  "@grpc/grpc-js",
  "langchain/hub",
  "@langchain/core/tools",
  "forebear",
];
const TARGETS = [...FOLDERS, "index", ...PACKAGES];
const FORMS = {
  static: (specifier) => `import { x } from "${specifier}";`,
  type: (specifier) => `import type { X } from "${specifier}";`,
  dynamic: (specifier) => `await import("${specifier}");`,
};

let circles: { filename: string }[];
let refused: { filename: string; labels: { span: { line: number } }[] }[];

// Lints a tree in which every folder imports every target, one to a line.
beforeAll(() => {
  const cwd = mkdtempSync(join(tmpdir(), "forebear-lint-"));
  cpSync(fromRoot(".oxlintrc.json"), join(cwd, ".oxlintrc.json"));
  const specifiers = [...FOLDERS.map((name) => `../../${name}/x.js`), "../../index.js", ...PACKAGES];
  for (const folder of FOLDERS) {
    for (const [form, write] of Object.entries(FORMS)) {
      const file = join(cwd, `src/${folder}/inner/${form}.ts`);
      mkdirSync(dirname(file), { recursive: true });
      const named = (specifier, index) => write(specifier).replace(/\{ (\w) \}/, `{ $1${index} }`);
      writeFileSync(file, specifiers.map(named).join("\n"));
    }
  }
  writeFileSync(join(cwd, "src/lib/a.ts"), 'import type { B } from "./b.js";\nexport type A = B[];');
  writeFileSync(join(cwd, "src/lib/b.ts"), 'import type { A } from "./a.js";\nexport type B = { a: A };');
  const { stdout } = spawnSync(fromRoot("node_modules/.bin/oxlint"), ["--format", "json"], {
    cwd,
    encoding: "utf8",
  });
  rmSync(cwd, { recursive: true });
  const { diagnostics } = JSON.parse(stdout);
  refused = diagnostics.filter(({ code }) => code.includes("no-restricted-imports"));
  circles = diagnostics.filter(({ code }) => code.includes("no-cycle"));
});

test("the linter refuses a circle of imports, also of types alone", () => {
  expect(circles.map(({ filename }) => filename).sort()).toEqual(["src/lib/a.ts", "src/lib/b.ts"]);
});

test("every folder of src/ has a rule", () => {
  const folders = readdirSync(fromRoot("src"), { withFileTypes: true }).filter((entry) =>
    entry.isDirectory(),
  );
  expect(folders.map(({ name }) => name).sort()).toEqual(FOLDERS.toSorted());
});

test.each(Object.entries(MAY_IMPORT))("the linter lets src/%s import only %j", (folder, allowed) => {
  for (const form of Object.keys(FORMS)) {
    const lines = refused
      .filter(({ filename }) => filename === `src/${folder}/inner/${form}.ts`)
      .map(({ labels }) => labels[0].span.line);
    const passed = TARGETS.filter((target, index) => target !== folder && !lines.includes(index + 1));
    expect(passed, form).toEqual(allowed);
  }
});
