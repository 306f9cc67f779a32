// Makes the package's dist/ from the compiler's output in build/.
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { posix, relative, resolve } from "node:path";
import { build } from "rolldown";
import { SHIPPED_POLICIES } from "../build/policy/shipped.js";

const RELATIVE_IMPORT = /(?:from |import |import\()"(\.[^"]*)\.js"/g;

function write(path, text) {
  mkdirSync(posix.dirname(path), { recursive: true });
  writeFileSync(path, text);
}

const {
  bin,
  exports: subpaths,
  dependencies,
  peerDependencies,
} = JSON.parse(readFileSync("package.json", "utf8"));
const packages = Object.keys({ ...dependencies, ...peerDependencies });
const nameOf = (target) => posix.relative("dist", target).replace(/\.js$/, "");
const entries = Object.values(subpaths).flatMap((targets) =>
  targets.import ? [nameOf(targets.import)] : [],
);

// An app's bundler copies code and not files, so the shipped policies become code.
const embedPolicies = {
  name: "embed-policies",
  load: (id) =>
    resolve(id) === resolve("build/policy/shipped.js")
      ? `export const SHIPPED_POLICIES = new Map(${JSON.stringify([...SHIPPED_POLICIES], null, 2)});`
      : null,
};

// Node takes longer to find and link a small module than to run it, so the modules are joined into a few files.
const { output } = await build({
  input: Object.fromEntries([...entries, nameOf(bin.forebear)].map((name) => [name, `build/${name}.js`])),
  external: (specifier) => packages.some((name) => `${specifier}/`.startsWith(`${name}/`)),
  onLog: (level, log, handle) => handle(log.code === "UNRESOLVED_IMPORT" ? "error" : level, log),
  plugins: [embedPolicies],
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
const copied = output
  .flatMap((chunk) => chunk.moduleIds)
  .filter((id) => relative(".", id).startsWith("node_modules"));
if (copied.length > 0)
  throw new Error(`The source imports packages that package.json does not list: ${copied.join(", ")}`);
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
