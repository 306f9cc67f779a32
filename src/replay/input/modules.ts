import { createRequire } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf } from "../../datalog/source.js";
import { PolicyError } from "../../errors.js";
import { fieldsOf } from "../../lib/option-rules.js";
import { loadPolicy } from "../../policy/compile.js";
import { definePolicy } from "../../policy/library/define.js";
import type { PolicyDefinition } from "../../policy/library/definition.js";
import type { Policy } from "../../policy/types.js";
import { InputError } from "./input-error.js";

export type CustomFunctors = Record<string, (...args: never[]) => unknown>;

const MODULE = /^(.*\.[cm]?[jt]sx?)(?::([\w$]+))?$/;

/** Whether a path names JavaScript or TypeScript, perhaps with one export after a colon. */
export const isModule = (path: string): boolean => MODULE.test(path);

/** Node 20 runs no TypeScript, and later versions only some, so the app's own tsx does if it has one. */
async function allowTypeScript(file: string): Promise<void> {
  let tsx: string;
  try {
    tsx = createRequire(resolve(file)).resolve("tsx");
  } catch {
    return;
  }
  await import(pathToFileURL(tsx).href);
}

async function importModule(file: string): Promise<Record<string, unknown>> {
  const { stdout, stderr } = process;
  const write = stdout.write.bind(stdout);
  // What a module prints as it loads must not get into a command's result.
  stdout.write = stderr.write.bind(stderr);
  try {
    if (/\.[cm]?tsx?$/.test(file)) await allowTypeScript(file);
    return await import(pathToFileURL(file).href);
  } catch (error) {
    if (error instanceof PolicyError && error.diagnostics.length > 0) throw error;
    const needsTsx = fieldsOf(error).code === "ERR_UNKNOWN_FILE_EXTENSION";
    const cause = needsTsx
      ? "install tsx to run TypeScript"
      : messageOf(error).replace(/ imported from .*/, "");
    throw new InputError(`cannot load the module: ${cause}`, { file });
  } finally {
    stdout.write = write;
  }
}

/** The functions that the module exports, by name or as members of its default export. */
export async function importFunctors(file: string | undefined): Promise<CustomFunctors> {
  if (file === undefined) return {};
  const { default: members, ...named } = await importModule(file);
  const entries = Object.entries({ ...(members as object), ...named });
  return Object.fromEntries(entries.filter(([, value]) => typeof value === "function")) as CustomFunctors;
}

/** The exports of `FILE`, or only the one that `FILE:NAME` names. Those that are promises are awaited. */
export async function importExports(path: string): Promise<Map<string, unknown>> {
  const [, file = path, wanted] = MODULE.exec(path) ?? [];
  const module = await importModule(file);
  // Node sees only some of the names of a CommonJS module.
  const all = Object.entries({ ...fieldsOf(module.default), ...module });
  const chosen = all.filter(([name]) => wanted === undefined || name === wanted);
  if (chosen.length === 0 && wanted) throw new InputError(`the module does not export ${wanted}`, { file });
  const values = await Promise.all(chosen.map(([, value]) => value)).catch((error: unknown) => {
    throw error instanceof PolicyError ? error : new InputError(messageOf(error), { file });
  });
  return new Map(chosen.map(([name], index) => [name, values[index]]));
}

const isPolicy = (value: unknown): value is Policy =>
  typeof fieldsOf(value).evaluate === "function" && typeof fieldsOf(value).source === "string";

/** The policy of a Datalog file, or the one that a module exports, compiled or as the argument of `definePolicy`. */
export async function readPolicy(path: string, functors: CustomFunctors): Promise<Policy> {
  if (!isModule(path)) return loadPolicy(path, { functors });
  const exported = await importExports(path);
  const policies = [...exported].filter(([, value]) => isPolicy(value));
  const [only, ...others] = new Set(policies.map(([, value]) => value as Policy));
  if (only && others.length === 0) return only;
  if (only) {
    const names = policies.map(([name]) => name).filter((name) => name !== "module.exports");
    const problem = `the module exports several policies (${names.join(", ")}); choose one as in ${path}:${names[0]}`;
    throw new InputError(problem, { file: path });
  }
  const values =
    exported.size === 1 ? [...exported.values()] : ["policy", "default"].map((name) => exported.get(name));
  const definition = values.find((value) => fieldsOf(value).tools !== undefined);
  if (definition) return definePolicy(definition as PolicyDefinition);
  throw new InputError("the module exports no policy; export the result of definePolicy or compilePolicy", {
    file: path,
  });
}
