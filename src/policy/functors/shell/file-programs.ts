/** Programs that read, search and change files. */

import type { Effect, Program } from "./effects.js";
import { type Arguments, effectsOf, hasOption, isAmong, plain, readArguments, type Usage } from "./usage.js";

/** Names of files that are read from a file are not in the command. */
const LISTED_FILES = "--files0-from";

/** Parts the patterns or scripts of a program such as grep from its files. */
function takeScripts(found: Arguments, given: string): { scripts: string[]; rest: Arguments } {
  if (!hasOption(found, given)) {
    return { scripts: found.operands.slice(0, 1), rest: { ...found, operands: found.operands.slice(1) } };
  }
  const scripts = found.options.filter(({ name }) => isAmong(name, given)).map(({ value = "" }) => value);
  return { scripts, rest: found };
}

export function searcher(usage: Usage): Program {
  const all = {
    ...usage,
    text: `-e --regexp -A -B -C -m --context --max-count ${usage.text ?? ""}`,
    input: "-f --file --exclude-from --ignore-file",
  };
  return (args, name) => {
    const { rest } = takeScripts(readArguments(args, all), "-e --regexp -f --file --files");
    return [["path", "."], ...effectsOf(rest, all, name)];
  };
}

/** A delimiter inside brackets ends the pattern for some seds and not for others. */
const sedPattern = (end: string): string => String.raw`(?:[^${end}\\\n[]|\\.|\[\^?[^${end}\]\n]+\])*`;
const SED_ADDRESS = String.raw`(?:[+~]?\d+|\$|/${sedPattern("/")}/)`;
const SED_SUBSTITUTE = ["/", "|", "#", ",", "@"]
  .map((end) => String.raw`s[${end}]${sedPattern(end)}[${end}](?:[^${end}\\\n]|\\.)*[${end}][gipI\d]*`)
  .join("|");
/** Only what prints, deletes and substitutes: other commands read, write and run what they name. */
const SED_SCRIPT = new RegExp(
  String.raw`^(?:(?:${SED_ADDRESS}(?:,${SED_ADDRESS})? ?)?!?(?:[pdq=]|${SED_SUBSTITUTE}) *(?:; *|$))+$`,
);
const MAX_SCRIPT = 2000;

const sed: Program = (args, name) => {
  const usage = { text: "-e --expression", risks: { unparsed: "-f --file -l --line-length" } };
  const { scripts, rest } = takeScripts(readArguments(args, usage), usage.text);
  const writes = hasOption(rest, "-i -I --in-place") ? "all" : undefined;
  const effects = effectsOf(rest, { ...usage, writes }, name);
  // The letters after -i are a suffix for backups, so what follows is the script after all.
  const isPlain =
    !args.some((arg) => /^-\w*i\w*e$/.test(arg)) &&
    scripts.every((script) => script.length <= MAX_SCRIPT && SED_SCRIPT.test(script));
  return isPlain ? effects : [...effects, ["unparsed", "a sed script"]];
};

/** A filter whose program is harmless unless it holds one of the `risky` words. */
function filter(usage: Usage, harmlessOptions: RegExp, risky: RegExp): Program {
  return (args, name) => {
    const found = readArguments(args, usage);
    const [script = "", ...operands] = found.operands;
    const effects = effectsOf({ ...found, operands }, usage, name);
    const isPlain = !risky.test(script) && found.options.every((option) => harmlessOptions.test(option.name));
    return isPlain ? effects : [...effects, ["unparsed", `a script for ${name}`]];
  };
}

const FIND_TESTS =
  /^-(?:i?name|i?path|i?wholename|i?regex|regextype|x?type|m(?:ax|in)depth|size|[acm](?:time|min)|perm|user|group|printf)$/;
const FIND_FLAGS =
  /^(?:[!(),]|-(?:a|o|and|or|not|print0?|ls|prune|quit|empty|depth|xdev|true|false|readable|writable|executable))$/;
/** The command of `-exec` is judged once for each folder that is searched. */
const MAX_STARTS = 16;

const find: Program = (args, name) => {
  const firstTest = args.findIndex((arg) => /^[-!(]/.test(arg));
  let index = firstTest === -1 ? args.length : firstTest;
  const starts = index === 0 ? ["."] : args.slice(0, index);
  const effects: Effect[] = starts.map((start) => ["path", start]);
  while (index < args.length) {
    const arg = args[index++]!;
    if (FIND_TESTS.test(arg)) index++;
    else if (arg === "-newer") effects.push(["path", args[index++] ?? "."]);
    else if (arg === "-delete") effects.push(["destroys", `${name} ${arg}`]);
    else if (arg === "-exec") {
      const words: string[] = [];
      for (; index < args.length && args[index] !== ";"; index++) {
        if (args[index] === "+" && args[index - 1] === "{}") break;
        words.push(args[index]!);
      }
      index++;
      if (starts.length > MAX_STARTS || words.some((word) => word !== "{}" && word.includes("{}")))
        effects.push(["unparsed", `${name} ${arg}`]);
      for (const start of starts.slice(0, MAX_STARTS))
        effects.push(["command", words.map((word) => (word === "{}" ? `${start}/*` : word))]);
    } else if (!FIND_FLAGS.test(arg)) effects.push(["unknown", `${name} ${arg}`]);
  }
  return effects;
};

/** A link would let a later path leave its folder. */
const copy = (writes: Usage["writes"]): Program =>
  plain({ writes, output: "-t --target-directory", risks: { unknown: "-s -l --symbolic-link --link" } });

const lister = (usage?: Usage): Program => {
  const program = plain(usage);
  return (args, name) => [["path", "."], ...program(args, name)];
};

export const FILE_PROGRAMS: Record<string, Program> = {
  "echo true false : pwd sleep seq tr basename dirname which type whoami uname nproc exit": () => [],
  printf: ([first], name) => (first?.startsWith("-v") ? [["unparsed", `${name} -v`]] : []),
  // Bash evaluates the subscript in the name of a variable.
  "test [": (args, name) =>
    args.includes("-v")
      ? [["unparsed", `${name} -v`]]
      : args.filter((arg) => !/^-|^[\]!=]*$/.test(arg)).map((arg) => ["path", arg]),
  date: (args, name) => (args.every((arg) => /^\+|^-u$|^-I/.test(arg)) ? [] : [["unknown", name]]),
  "cat tac nl head tail wc stat cmp comm diff paste rev fold column od hexdump strings realpath readlink":
    plain({
      risks: { unparsed: LISTED_FILES },
    }),
  "md5sum sha1sum sha256sum sha512sum shasum cksum": plain({ risks: { unparsed: "-c --check" } }),
  file: plain({ risks: { unparsed: "-f --files-from", unknown: "-C --compile" } }),
  cut: plain({ text: "-d -f -c -b --delimiter --fields" }),
  sort: plain({
    text: "-t -k",
    output: "-o --output",
    risks: { unparsed: `--compress-program ${LISTED_FILES}` },
  }),
  uniq: plain({ text: "-f -s -w", writes: "second" }),
  "ls du df": lister({ risks: { unparsed: LISTED_FILES } }),
  tree: lister({ text: "-L -I -P", output: "-o", risks: { unknown: "-R" } }),
  "grep egrep fgrep": searcher({ text: "--include --exclude --exclude-dir" }),
  rg: searcher({
    text: "-g --glob -t --type -T --type-not -r --replace",
    risks: { unparsed: "--pre --hostname-bin" },
  }),
  find,
  sed,
  "awk gawk mawk": filter(
    { text: "-F -v" },
    /^-[Fv]$/,
    /system|getline|ENVIRON|ARGV|SYMTAB|[|@]|\\\n|print[^>]*>/,
  ),
  jq: filter(
    {},
    /^-[rcsenjSM]$|^--(?:raw-output|compact-output|slurp|sort-keys|tab)$/,
    /(?<![.\w])(?:env|ENV|import|include)\b/,
  ),
  "mkdir touch tee": plain({ writes: "all" }),
  chmod: (args, name) =>
    /^(?:u?\+x|644|755)$/.test(args[0] ?? "")
      ? plain({ writes: "all" })(args.slice(1), name)
      : [["unknown", name]],
  cp: copy("last"),
  mv: copy("all"),
};
