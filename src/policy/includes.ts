import { readFileSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, posix, relative, resolve, sep } from "node:path";
import { MAX_SOURCE_LENGTH } from "../datalog/limits.js";
import { errorOf, messageOf, normalizeText, type Segment, Source } from "../datalog/source.js";
import { type Diagnostic, PolicyError } from "../errors.js";
import { SHIPPED_POLICIES } from "./shipped.js";

const MAX_DEPTH = 32;
const MAX_ERRORS = 32;
const SHIPPED = "forebear/";
const PRELUDE = "common_policy.dl";
/** Comments and strings are matched too, so that an `#include` inside one is passed over. */
const INCLUDE_OR_SKIPPED =
  /\/\/[^\n]*|\/\*[^]*?(?:\*\/|$)|"(?:[^"\\\n]|\\[^\n])*"?|#[ \t]*include[ \t]*"([^"\n]*)"/g;

export interface Expansion {
  text: string;
  segments: Segment[];
}

/** A file's text. Throws a `PolicyError` that names the cause. */
export function readPolicyFile(path: string, name = path): string {
  let bytes: Buffer;
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error("it is not a file");
    if (stats.size > MAX_SOURCE_LENGTH * 4)
      throw new PolicyError("limit", `The policy ${name} is too large.`);
    bytes = readFileSync(path);
  } catch (cause) {
    if (cause instanceof PolicyError) throw cause;
    const reason =
      (cause as NodeJS.ErrnoException).code === "ENOENT"
        ? `there is no file ${resolve(path)}`
        : messageOf(cause);
    throw new PolicyError("not_found", `Cannot read the policy ${name}: ${reason}.`, { cause });
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new PolicyError("syntax", `The policy ${name} is not UTF-8 text. Save it as UTF-8.`, { cause });
  }
}

function isInside(folder: string, path: string): boolean {
  const route = relative(folder, path);
  return route.split(sep)[0] !== ".." && !isAbsolute(route);
}

function realPathOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    // A policy given as text may be named for a file that does not exist, and a missing include is reported later.
    return resolve(path);
  }
}

interface File {
  /** As shown in diagnostics. */
  name: string | undefined;
  path: string;
  /** The folder that its includes must stay inside. Undefined if it may include only shipped policies. */
  root: string | undefined;
}

function readInclude(target: string, from: File): { file: File; text: string } {
  if (target.startsWith(SHIPPED)) {
    const name = SHIPPED + posix.normalize(target.slice(SHIPPED.length));
    const text = SHIPPED_POLICIES.get(name);
    if (text === undefined) throw new Error("Forebear ships no such policy");
    return { file: { name, path: name, root: undefined }, text };
  }
  const { root } = from;
  if (root === undefined) throw new Error(`this policy can include only "${SHIPPED}NAME.dl"`);
  const path = resolve(dirname(from.path), target);
  const realPath = realPathOf(path);
  if (
    isAbsolute(target) ||
    !isInside(root, path) ||
    (realPath !== path && !isInside(realPathOf(root), realPath))
  ) {
    throw new Error("the path must be relative and stay inside the folder of the top policy");
  }
  const name = join(dirname(from.name ?? "."), target);
  return { file: { name, path, root }, text: readPolicyFile(path, name) };
}

const warnedOf = new Set<string>();

/** SASY's policies include its prelude by such a name, and here the prelude is built in. */
function isPrelude(target: string, { root }: File): boolean {
  if (!target.endsWith(PRELUDE)) return false;
  if (basename(target) !== PRELUDE && root !== undefined && !warnedOf.has(target)) {
    warnedOf.add(target);
    process.emitWarning(
      `#include ${JSON.stringify(target)} is dropped, like any name that ends in ${PRELUDE}. If its rules are yours, rename it.`,
      { type: "ForebearWarning", code: "FOREBEAR_INCLUDE_DROPPED" },
    );
  }
  return true;
}

/** A shipped policy is one file, whether it is named as such or by its path in the package. */
function identityOf(path: string, text: string): string {
  const name = SHIPPED + basename(path);
  return SHIPPED_POLICIES.get(name) === text ? name : realPathOf(path);
}

/**
 * Replaces each `#include` by the file's text, the first time that the file is named. Without `file`, paths
 * start from the working directory.
 */
export function expandIncludes(
  topText: string,
  file: string | undefined,
  allowed: "files" | "shipped",
): Expansion {
  const parts: string[] = [];
  const segments: Segment[] = [];
  const errors: Diagnostic[] = [];
  const included = new Set<string>();
  let lines = 0;
  let length = 0;

  /** Adds whole lines, the first of them `line` of `name`. Returns how many line breaks they hold. */
  function append(text: string, name: string | undefined, line: number): number {
    segments.push({ start: lines + 1, line, ...(name !== undefined && { file: name }) });
    parts.push(text);
    length += text.length;
    if (length > MAX_SOURCE_LENGTH)
      throw new PolicyError("limit", `The policy is longer than ${MAX_SOURCE_LENGTH} characters.`);
    const breaks = text.split("\n").length - 1;
    lines += breaks;
    return breaks;
  }

  function expand(text: string, current: File, parents: readonly string[]): void {
    const report = (message: string, at: number): unknown =>
      errors.push(
        new Source(text, [{ start: 1, line: 1, file: current.name }]).diagnostic(
          "error",
          "include",
          message,
          at,
        ),
      );
    let position = 0;
    let line = 1;
    for (const { 0: match, 1: target, index } of text.matchAll(INCLUDE_OR_SKIPPED)) {
      if (parents.length > 1 && match.startsWith("/*") && !/..\*\/$/s.test(match))
        report("This comment is not closed with */.", index);
      if (target === undefined || errors.length >= MAX_ERRORS) continue;
      // The line breaks on both sides keep annotations from reaching a rule in another file.
      line += append(`${text.slice(position, index)}\n`, current.name, line) - 1;
      position = index + match.length;
      if (isPrelude(target, current)) continue;
      try {
        include(target, current, parents);
      } catch (error) {
        if (error instanceof PolicyError && error.code === "limit") throw error;
        report(
          error instanceof PolicyError ? error.message : `Cannot include "${target}": ${messageOf(error)}.`,
          index,
        );
      }
    }
    append(text.slice(position) + (parents.length > 1 ? "\n\n" : ""), current.name, line);
  }

  function include(target: string, from: File, parents: readonly string[]): void {
    const { file: next, text } = readInclude(target, from);
    const identity = identityOf(next.path, text);
    if (parents.includes(identity)) throw new Error("it includes itself");
    if (parents.length > MAX_DEPTH) throw new Error(`includes are nested more than ${MAX_DEPTH} deep`);
    if (included.has(identity)) return;
    included.add(identity);
    expand(normalizeText(text), next, [...parents, identity]);
  }

  const text = normalizeText(topText);
  if (!text.includes("include")) return { text, segments: [{ start: 1, line: 1, file }] };
  const path = resolve(file ?? "(policy)");
  expand(text, { name: file, path, root: allowed === "files" ? dirname(path) : undefined }, [
    allowed === "files" ? identityOf(path, topText) : "",
  ]);
  if (errors.length > 0) throw errorOf(errors);
  return { text: parts.join(""), segments };
}
