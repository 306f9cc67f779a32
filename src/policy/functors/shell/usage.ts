import type { Effect, FindingKind, Program } from "./effects.js";

/** How a program reads its arguments. Each list names options, as in `"-o --output"`. */
export interface Usage {
  /** Options whose value is no path. Every other value and operand counts as one. */
  text?: string;
  /** Options whose value is a path that is read, a path that is written, or the folder to work in. */
  input?: string;
  output?: string;
  base?: string;
  /** Options that make the program do something else, by the kind of finding that they give. */
  risks?: Partial<Record<FindingKind, string>>;
  /** Which operands are changed. */
  writes?: "all" | "last" | "second";
  /** The program runs the project's own code. */
  runs?: true;
}

export interface Arguments {
  options: { name: string; value?: string }[];
  operands: string[];
}

/** Most programs accept any start of a long option's name. */
export function isAmong(option: string, list = ""): boolean {
  return list.split(" ").some((each) => each === option || (/^--./.test(option) && each.startsWith(option)));
}

export const hasOption = ({ options }: Arguments, list: string | undefined): boolean =>
  options.some(({ name }) => isAmong(name, list));

/** Splits arguments as `getopt_long` does. The value of an option that `usage` does not list becomes an operand. */
export function readArguments(
  args: readonly string[],
  { text, input, output, base, risks }: Usage,
): Arguments {
  const valued = [text, input, output, base].join(" ").split(" ");
  const listed = [...valued, ...Object.values(risks ?? {}).flatMap((list) => list.split(" "))];
  const found: Arguments = { options: [], operands: [] };
  for (let index = 0; index < args.length; index++) {
    const arg = args[index]!;
    if (arg === "--") return { ...found, operands: found.operands.concat(args.slice(index + 1)) };
    const [whole = ""] = arg.split("=", 1);
    if (!/^-./s.test(arg)) found.operands.push(arg);
    else if (arg.startsWith("--") || (whole.length > 2 && listed.includes(whole))) {
      const attached = whole === arg ? undefined : arg.slice(whole.length + 1);
      found.options.push({
        name: whole,
        value: attached ?? (valued.includes(whole) ? args[++index] : undefined),
      });
    } else {
      for (let at = 1; at < arg.length; at++) {
        const name = `-${arg[at]}`;
        const rest = arg.slice(at + 1);
        const takesValue = valued.includes(name);
        if (!takesValue && /^\w|^$/.test(rest)) found.options.push({ name });
        else {
          found.options.push({ name, value: takesValue ? rest || args[++index] : rest.replace(/^=/, "") });
          break;
        }
      }
    }
  }
  return found;
}

/** A compiler or test runner also finds paths in `key=value`, `@file` and lists. */
function partsOf(value: string): Effect[] {
  return value
    .split(/[=,@:]/)
    .filter((part) => part !== value && /^[/~]|^\.\.(?:\/|$)/.test(part))
    .map((part) => ["path", part]);
}

export function effectsOf(found: Arguments, usage: Usage, name: string): Effect[] {
  const effects: Effect[] = usage.runs ? [["runs", name]] : [];
  const touch = (kind: "path" | "writes" | "base", value: string): void => {
    if (value === "" || value === "-") return;
    if (usage.runs && /^[a-z][a-z\d+.-]*:\/\/|^data:/i.test(value)) effects.push(["network", name]);
    else
      for (const effect of [[kind, value] as const, ...(usage.runs ? partsOf(value) : [])])
        effects.push(effect);
  };
  for (const { name: option, value } of found.options) {
    for (const [kind, list] of Object.entries(usage.risks ?? {})) {
      if (isAmong(option, list)) effects.push([kind as FindingKind, `${name} ${option}`]);
    }
    if (value === undefined || usage.text?.split(" ").includes(option)) continue;
    touch(isAmong(option, usage.output) ? "writes" : isAmong(option, usage.base) ? "base" : "path", value);
  }
  const { operands } = found;
  const written = usage.writes === "last" ? operands.length - 1 : usage.writes === "second" ? 1 : -1;
  for (const [index, operand] of operands.entries()) {
    touch(usage.writes === "all" || index === written ? "writes" : "path", operand);
  }
  return effects;
}

/** A program that does no more than its usage says. */
export const plain =
  (usage: Usage = {}): Program =>
  (args, name) =>
    effectsOf(readArguments(args, usage), usage, name);
