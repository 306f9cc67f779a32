/**
 * The kinds of `ShellFinding`. `path`, `writes` and `runs` describe ordinary work: a path that is touched, a path
 * that is changed, and a program that runs the project's own code. The others are risks.
 */
export type FindingKind = "path" | "writes" | "runs" | "destroys" | "network" | "unknown" | "unparsed";

export type Finding = readonly [kind: FindingKind, detail: string];

/** What one program does: a finding, a folder that its paths start from, or more to judge. */
export type Effect =
  | Finding
  | readonly [kind: "base" | "script", text: string]
  | readonly [kind: "command", words: readonly string[]];

/** `name` is the program with the subcommands that were read so far. */
export type Program = (args: readonly string[], name: string) => Effect[];

/** A program that has this one effect, whatever its arguments. */
export const always =
  (kind: FindingKind): Program =>
  (_, name) => [[kind, name]];

/** A table whose keys are lists of names. */
export function byName(table: Record<string, Program>): ReadonlyMap<string, Program> {
  return new Map(
    Object.entries(table).flatMap(([names, program]) => names.split(" ").map((name) => [name, program])),
  );
}

/** A program whose first argument says what it does. */
export function withSubcommands(table: Record<string, Program>, otherwise = always("unknown")): Program {
  const subcommands = byName(table);
  return (args, name) => {
    const [first = "", ...rest] = args;
    const subcommand = subcommands.get(first);
    const fullName = `${name} ${first}`.trim();
    return subcommand ? subcommand(rest, fullName) : otherwise(args, fullName);
  };
}
