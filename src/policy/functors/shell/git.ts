import { always, type Program, withSubcommands } from "./effects.js";
import { searcher } from "./file-programs.js";
import { effectsOf, hasOption, plain, readArguments, type Usage } from "./usage.js";

const LISTED_PATHS = "--pathspec-from-file";

/** A subcommand that is harmless with only these options and at most so many operands. */
function only(options: RegExp, maxOperands: number, usage: Usage = {}): Program {
  return (args, name) => {
    const found = readArguments(args, usage);
    if (hasOption(found, usage.risks?.destroys)) return effectsOf(found, usage, name);
    const isPlain =
      found.operands.length <= maxOperands && found.options.every((each) => options.test(each.name));
    return isPlain ? [] : [["unknown", name]];
  };
}

const FORCED = { destroys: "-d -D --delete -f --force -M -C -B --discard-changes" };
const LISTING =
  /^-[alrvn\d]$|^--(?:list|all|remotes|verbose|show-current|contains|merged|no-merged|sort|format)$/;

const subcommand = withSubcommands({
  "status log show diff blame shortlog describe rev-parse rev-list ls-files ls-tree cat-file merge-base show-ref check-ignore --version":
    plain({
      text: "--grep --author --format --pretty --since --until",
      output: "--output",
      risks: { unparsed: "--ext-diff" },
    }),
  grep: searcher({ risks: { unparsed: "-O --open-files-in-pager" } }),
  "add init": plain({ risks: { unparsed: `${LISTED_PATHS} --template` } }),
  commit: plain({
    text: "-m --message",
    input: "-F --file",
    risks: { destroys: "--amend", unparsed: LISTED_PATHS },
  }),
  mv: plain({ writes: "all", risks: { destroys: "-f --force" } }),
  "branch tag": only(LISTING, 2, { risks: FORCED }),
  switch: only(/^-c$|^--create$/, 2, { risks: FORCED }),
  // Without -b, the operand may be a file whose changes are thrown away.
  checkout: (args, name) =>
    args[0] === "-b" && !args.includes("--") ? only(/^-b$/, 2)(args, name) : [["destroys", name]],
  stash: (args, name) => {
    if (args[0] === "drop" || args[0] === "clear") return [["destroys", `${name} ${args[0]}`]];
    return only(/^-[mpu]$|^--stat$/, 2, { text: "-m" })(args, name);
  },
  remote: only(/^-v$/, 0),
  reflog: only(/^-[n\d]$/, 0, { text: "-n" }),
  "reset restore clean rm rebase gc prune filter-branch update-ref": always("destroys"),
  "push pull fetch clone ls-remote submodule send-email lfs": always("network"),
});

export const git: Program = (args, name) => {
  const rest = args[0] === "--no-pager" ? args.slice(1) : args;
  if (rest[0] !== "-C") return [["path", "."], ...subcommand(rest, name)];
  return [["base", rest[1] ?? "."], ["path", "."], ...subcommand(rest.slice(2), name)];
};
