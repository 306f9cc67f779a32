// Writes docs/api.md from the doc comments of the built declarations: npm run docs:api
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { SyntaxKind } from "typescript/ast";
import { API } from "typescript/sync";

const fromRoot = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** The core comes before the main entry, which repeats it. */
const ENTRIES = Object.entries(JSON.parse(readFileSync(fromRoot("package.json"), "utf8")).exports)
  .filter(([, targets]) => targets.import)
  .sort(([a], [b]) => Number(b === "./core") - Number(a === "./core"))
  .map(([subpath, targets]) => ({
    entry: `forebear${subpath.slice(1)}`,
    file: fromRoot(targets.import.replace(/\.js$/, ".d.ts")),
  }));

const TYPES = [SyntaxKind.InterfaceDeclaration, SyntaxKind.TypeAliasDeclaration];

function describe(declaration) {
  const statement =
    declaration.kind === SyntaxKind.VariableDeclaration ? declaration.parent.parent : declaration;
  const text = statement.getSourceFile().text.slice(statement.pos, statement.end);
  const [, comments, code] = /^((?:\s*\/\*\*[^]*?\*\/)*)\s*([^]*)$/.exec(text);
  const comment = comments
    .split("/**")
    .at(-1)
    .replace(/\s*\*\/$/, "")
    .replace(/^ *\* ?/gm, "");
  const [contract, ...examples] = comment.split(/^@example\b/m).map((part) => part.trim());
  const signature = code
    .replace(/^(export )?(declare )?/, "")
    .replace(/^ *(#private|private .*|protected .*);\n/gm, "")
    .replace(/^(?: {4})+/gm, (indent) => " ".repeat(indent.length / 2));
  return { isType: TYPES.includes(declaration.kind), contract, examples, signature };
}

/** What each entry point exports that no earlier one does, with its doc comment taken apart. */
export function readExports() {
  const api = new API({ cwd: fromRoot("") });
  try {
    const files = ENTRIES.map(({ file }) => file);
    const { checker } = api.createProgram(files, { strict: true }).getProject();
    const seen = new Set();
    return ENTRIES.flatMap(({ entry, file }) =>
      checker.getExportsOfModule(checker.getSymbolOfSourceFile(file)).flatMap((symbol) => {
        const isAlias = symbol.declarations.some(({ kind }) => kind === SyntaxKind.ExportSpecifier);
        const declaration = (isAlias ? checker.getAliasedSymbol(symbol) : symbol).declarations[0].resolve();
        if (seen.has(declaration)) return [];
        seen.add(declaration);
        const source = declaration.getSourceFile().fileName.replace(/^.*\/dist\/(.*)\.d\.ts$/, "src/$1.ts");
        return [{ entry, name: symbol.name, source, ...describe(declaration) }];
      }),
    );
  } finally {
    api.close();
  }
}

const fenced = (code) => `\`\`\`ts\n${code}\n\`\`\``;

function section({ name, source, contract, examples, signature }) {
  const shown = examples.flatMap((example) => ["Example:", fenced(example)]);
  return [`### \`${name}\``, `${contract} [Source](../${source})`.trim(), fenced(signature), ...shown];
}

export function renderReference(exported) {
  const byKindAndName = (a, b) => a.isType - b.isType || a.name.localeCompare(b.name, "en");
  const chapters = ENTRIES.flatMap(({ entry }) => {
    const own = exported.filter((each) => each.entry === entry).sort(byKindAndName);
    return [`## ${entry}`, own.map(({ name }) => `\`${name}\``).join(", "), ...own.flatMap(section)];
  });
  const head =
    "Generated from the doc comments by `npm run docs:api`. `forebear` also exports all of `forebear/core`.";
  return `${["# API reference", head, ...chapters].join("\n\n")}\n`;
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  writeFileSync(fromRoot("docs/api.md"), renderReference(readExports()));
