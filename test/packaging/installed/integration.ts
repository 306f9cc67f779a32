import { readFileSync } from "node:fs";
import { transformSync } from "esbuild";
import { fromRoot } from "../../support/processes.js";

const IMPORT = /^import (\{[^}]*\}) from ("[^"]+");$/gm;

const fixture = (name) => readFileSync(fromRoot(`test/packaging/installed/fixtures/${name}`), "utf8");
const givens = fixture("givens.mts");
const sample = `import { createAgent } from "langchain";
import { instrument, session } from "forebear";

instrument();
const agent = createAgent({ model, tools });
const result = await session({ policy: "policy.dl" }, () => agent.invoke({ messages }));`;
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

/** The smallest integration in each form, by file name. */
export const APP_FILES = {
  "app.mjs": withoutTypes(typescript),
  "app.cjs": withoutTypes(`${requires.join("\n")}\n${body}`),
  "typed.mts": typescript,
  "typed.cts": typescript,
};
