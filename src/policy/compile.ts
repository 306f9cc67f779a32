import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { toPolicyError } from "../datalog/failures.js";
import { type Limits, resolveLimits } from "../datalog/limits.js";
import { Source } from "../datalog/source.js";
import { PolicyError } from "../errors.js";
import { CompiledPolicy } from "./compiled-policy.js";
import { type Expansion, expandIncludes, readPolicyFile } from "./includes.js";
import type { Policy } from "./types.js";

/**
 * What a policy may call and spend, in all of its checks.
 *
 * @example
 * // For a policy that declares: .functor is_staff(address: symbol): unsigned
 * const options: PolicyOptions = { functors: { is_staff: (address: string) => address === "ann@example.com" } };
 */
export interface PolicyOptions {
  /**
   * Implementations of the policy's `.functor` declarations. Each is synchronous, takes strings for symbols and
   * numbers for the other types, and returns the declared type. A boolean stands for 1 or 0.
   */
  functors?: Record<string, Function>;
  limits?: Limits;
}

/**
 * For `compilePolicy`, whose text may have no file of its own.
 *
 * @example
 * compilePolicy('#include "payments.dl"', { file: "rules/app.dl" }); // reads rules/payments.dl
 */
export interface CompileOptions extends PolicyOptions {
  /** Names the policy in errors and is where its includes start from. Default: the working directory. */
  file?: string;
}

function compileExpansion({ text, segments }: Expansion, { functors, limits }: PolicyOptions): Policy {
  const source = new Source(text, segments);
  try {
    return new CompiledPolicy(source, functors ?? {}, resolveLimits(limits));
  } catch (error) {
    throw toPolicyError(error, source);
  }
}

/**
 * Compiles policy text. Throws a `PolicyError` that lists every error found.
 *
 * @example
 * const policy = compilePolicy('IsAuthorized(idx) :- Call(idx, "search").');
 */
export function compilePolicy(source: string, options: CompileOptions = {}): Policy {
  if (typeof source !== "string") throw new PolicyError("type", "compilePolicy takes the text of a policy.");
  if (/^[^\s(/][^\n(]*\.dl$/.test(source)) {
    throw new PolicyError(
      "syntax",
      `compilePolicy takes the text of a policy. To read ${source}, use loadPolicy.`,
    );
  }
  return compileExpansion(expandIncludes(source, options.file, "files"), options);
}

/** Compiles text from a client. It may include the shipped policies, and no file of this machine. */
export function compileUploadedPolicy(source: string, options: CompileOptions = {}): Policy {
  return compileExpansion(expandIncludes(source, options.file, "shipped"), options);
}

const MAX_CACHED = 64;
/** By path, least recently used first. */
const loaded = new Map<string, { inputs: unknown; policy: Policy }>();

/**
 * Reads and compiles a policy file. While it, its includes and the options are unchanged, the result is reused.
 *
 * @example
 * const policy = await loadPolicy(new URL("policy.dl", import.meta.url), { limits: { timeoutMs: 200 } });
 */
export async function loadPolicy(path: string | URL, options: PolicyOptions = {}): Promise<Policy> {
  const file = filePathOf(path);
  const expansion = expandIncludes(readPolicyFile(file), file, "files");
  const inputs = { expansion, functors: { ...options.functors }, limits: { ...options.limits } };
  let entry = loaded.get(file);
  if (!entry || !isDeepStrictEqual(entry.inputs, inputs))
    entry = { inputs, policy: compileExpansion(expansion, options) };
  loaded.delete(file);
  loaded.set(file, entry);
  if (loaded.size > MAX_CACHED) loaded.delete(loaded.keys().next().value!);
  return entry.policy;
}

function filePathOf(path: string | URL): string {
  if (typeof path === "string" && /\n|:-/.test(path)) {
    throw new PolicyError(
      "not_found",
      "A policy's path was expected, but this is policy text. Pass it to compilePolicy.",
    );
  }
  if (typeof path === "string" && !path.startsWith("file:")) return path;
  try {
    return fileURLToPath(path);
  } catch (cause) {
    throw new PolicyError("not_found", "A policy is read from a path or a file: URL.", { cause });
  }
}
