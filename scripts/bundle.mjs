// Makes the package's dist/ from the compiler's output in build/.
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { isAbsolute, posix } from "node:path";
import { build } from "rolldown";

const RELATIVE_IMPORT = /(?:from |import\()"(\.[^"]*)\.js"/g;

function write(path, text) {
  mkdirSync(posix.dirname(path), { recursive: true });
  writeFileSync(path, text);
}

const { bin, exports: subpaths } = JSON.parse(readFileSync("package.json", "utf8"));
const nameOf = (target) => posix.relative("dist", target).replace(/\.js$/, "");
const entries = Object.values(subpaths).flatMap((targets) =>
  targets.import ? [nameOf(targets.import)] : [],
);

// Node takes longer to find and link a small module than to run it, so the modules are joined into a few files.
await build({
  input: Object.fromEntries([...entries, nameOf(bin.forebear)].map((name) => [name, `build/${name}.js`])),
  external: (specifier) =>
    !specifier.startsWith(".") && !specifier.startsWith("build/") && !isAbsolute(specifier),
  platform: "node",
  tsconfig: false,
  // Calls of `require` stay as written, for the app's own bundler to find.
  output: {
    dir: "dist",
    chunkFileNames: "chunks/[name].js",
    polyfillRequire: false,
    minifyInternalExports: false,
  },
});
chmodSync(bin.forebear, 0o755);

// `require` resolves to dist/commonjs/, whose code only forwards to the one ES build. Its declarations are copies
// that count as CommonJS, so they use LangChain's CommonJS types as the app does: TypeScript does not accept a
// class of LangChain's ES types in their place.
write("dist/commonjs/package.json", '{ "type": "commonjs" }\n');
for (const name of entries) {
  const target = posix.relative(posix.dirname(`dist/commonjs/${name}`), `dist/${name}.js`);
  write(`dist/commonjs/${name}.js`, `module.exports = require("${target}");\n`);
}

const declared = new Set(entries);
for (const name of declared) {
  const text = readFileSync(`build/${name}.d.ts`, "utf8");
  for (const folder of ["dist", "dist/commonjs"]) write(`${folder}/${name}.d.ts`, text);
  for (const [, path] of text.matchAll(RELATIVE_IMPORT)) declared.add(posix.join(posix.dirname(name), path));
}
