import { readFileSync } from "node:fs";
import { transformSync } from "esbuild";
import { samplesOf } from "../../docs/markdown.js";
import { fromRoot } from "../../support/processes.js";

const IMPORT = /^import (\{[^}]*\}) from ("[^"]+");$/gm;

const givens = readFileSync(fromRoot("test/packaging/installed/fixtures/givens.mts"), "utf8");
const sample = samplesOf("README.md", "ts")[0].code;
const imports = [...`${sample}\n${givens}`.matchAll(IMPORT)];
const body = `async function main() {
${givens.replace(IMPORT, "")}
${sample.replace(IMPORT, "")}
console.log(JSON.stringify({ ran, answers: result.messages.filter(({ type }) => type === "tool").map(({ text }) => text) }));
}
main();`;

const typescript = `${imports.map(([line]) => line).join("\n")}\n${body}`;
const requires = imports.map(([, names, specifier]) => `const ${names} = require(${specifier});`);
const withoutTypes = (source) => transformSync(source, { loader: "ts" }).code;

/** The README's integration in each form, by file name, and its policy. */
export const README_FILES = {
  "policy.dl": samplesOf("README.md", "datalog")[0].code,
  "app.mjs": withoutTypes(typescript),
  "app.cjs": withoutTypes(`${requires.join("\n")}\n${body}`),
  "typed.mts": typescript,
  "typed.cts": typescript,
};
