import { createRequire } from "node:module";
import type * as Tldts from "tldts";
import type * as Unbash from "unbash";
import type * as Yaml from "yaml";

// Functors are synchronous, so their libraries load through `require` on first use. A bundler sees the plain
// calls and supplies the modules. The global `require` of `node -e` would resolve from the wrong directory.
const isBundled = (): boolean => typeof require === "function" && require !== globalThis.require;

let tldts: typeof Tldts | undefined;
let unbash: typeof Unbash | undefined;
let yaml: typeof Yaml | undefined;

export function loadTldts(): typeof Tldts {
  return (tldts ??= isBundled() ? require("tldts") : createRequire(import.meta.url)("tldts"));
}

export function loadUnbash(): typeof Unbash {
  return (unbash ??= isBundled() ? require("unbash") : createRequire(import.meta.url)("unbash"));
}

export function loadYaml(): typeof Yaml {
  try {
    if (isBundled()) yaml ??= require("yaml");
  } catch {
    // The package requires Node's own modules, which an ES module bundle cannot do unless it defines `require`.
  }
  return (yaml ??= createRequire(import.meta.url)("yaml"));
}
