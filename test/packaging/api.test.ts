import { readFileSync } from "node:fs";
import { SyntaxKind } from "typescript/ast";
import { API } from "typescript/sync";
import { expect, test } from "vitest";
import { fromRoot } from "../support/processes.js";

const { exports: subpaths } = JSON.parse(readFileSync(fromRoot("package.json"), "utf8"));
const ENTRIES = Object.entries<{ import?: string }>(subpaths).flatMap(([subpath, { import: target }]) =>
  target ? [{ name: `forebear${subpath.slice(1)}`, file: fromRoot(target.replace(/\.js$/, ".d.ts")) }] : [],
);

const byName = (a, b) => (a.name < b.name ? -1 : Number(a.name > b.name));

function textOf(declaration) {
  const text = declaration.getSourceFile().text.slice(declaration.pos, declaration.end);
  const keyword = declaration.kind === SyntaxKind.VariableDeclaration ? "const " : "";
  const bare = text.replace(/\/\*\*[^]*?\*\/\s*/g, "").trim();
  return keyword + bare.replace(/^(export )?(declare )?/, "");
}

function* identifiersIn(node) {
  if (node.kind === SyntaxKind.Identifier) yield node;
  const children: unknown[] = [];
  node.forEachChild((child) => void children.push(child));
  for (const child of children) yield* identifiersIn(child);
}

/** The built declarations of each entry point's exports, then those of our own types that they lead to. */
function describeApi(api: API) {
  const program = api.createProgram(
    ENTRIES.map(({ file }) => file),
    { strict: true },
  );
  const { checker } = program.getProject();
  const declarationsOf = (symbol) => {
    const isAlias = symbol.declarations.some(({ kind }) =>
      [SyntaxKind.ImportSpecifier, SyntaxKind.ExportSpecifier].includes(kind),
    );
    return (isAlias ? checker.getAliasedSymbol(symbol) : symbol).declarations
      .filter(({ path }) => path.toLowerCase().startsWith(fromRoot("dist/").toLowerCase()))
      .map((handle) => handle.resolve());
  };

  const lines: string[] = [];
  const reached = new Set<any>();
  for (const { name, file } of ENTRIES) {
    lines.push(`// ======== "${name}"`);
    const module = checker.getSymbolOfSourceFile(file);
    for (const symbol of checker.getExportsOfModule(module).toSorted(byName)) {
      for (const declaration of declarationsOf(symbol)) {
        const alias = declaration.name.text === symbol.name ? "" : `// Exported as ${symbol.name}\n`;
        lines.push(reached.has(declaration) ? `// ${symbol.name}, as above` : alias + textOf(declaration));
        reached.add(declaration);
      }
    }
  }

  const exported = reached.size;
  for (const declaration of reached) {
    for (const symbol of checker.getSymbolAtLocation([...identifiersIn(declaration)])) {
      for (const next of symbol ? declarationsOf(symbol) : []) {
        if (next.parent.kind === SyntaxKind.SourceFile || next.kind === SyntaxKind.VariableDeclaration)
          reached.add(next);
      }
    }
  }
  const indirect = [...reached].slice(exported).map((node) => ({ name: node.name.text, text: textOf(node) }));
  lines.push(
    "// ======== Not exported, but part of the signatures above",
    ...indirect.sort(byName).map(({ text }) => text),
  );
  return `${lines.join("\n\n")}\n`;
}

// After a deliberate change: npm test -- test/packaging/api --update
test("the public API is the one in api.txt", async () => {
  const api = new API({ cwd: fromRoot("") });
  try {
    await expect(describeApi(api)).toMatchFileSnapshot("api.txt");
  } finally {
    api.close();
  }
});

test("the paths that tests and examples import by are the package's entry points", () => {
  const { paths } = JSON.parse(readFileSync(fromRoot("tsconfig.json"), "utf8")).compilerOptions;
  const built = Object.entries<string[]>(paths).map(([name, [source]]) => ({
    name,
    file: fromRoot(source.replace(/^\.\/src\/(.*)\.ts$/, "dist/$1.d.ts")),
  }));
  expect(built).toEqual(ENTRIES);
});
