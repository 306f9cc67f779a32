import type { Rule, Term } from "../../datalog/ast.js";
import { findAll, stringValue, variableName } from "./clauses.js";
import type { Finding, RuleGraph } from "./rule-graph.js";

/** A rooted path, or a relative one that ends in a separator. */
const FOLDER = /^(?:\/|~\/|\.\.?[/\\]|[a-z]:[/\\](?!\/))|^[\w-]+(?:\/[\w.-]+)*\/$/i;
const NAMES_PATH = /(?:^|[^a-z])(?:file_?name|(?:file)?path|file|dir|directory|folder|cwd)s?(?:$|[^a-z_])/;

const namesPath = (name = ""): boolean =>
  NAMES_PATH.test(name.replace(/(?<=[a-z])(?=[A-Z])/g, "_").toLowerCase());

/** The term, and the atoms and comparisons of `rule` that have it as an argument. */
function contextOf(rule: Rule, term: Term): Term[] {
  const name = variableName(term);
  const groups = [
    ...findAll(rule.body, "atom").map(({ args }) => args),
    ...findAll(rule.body, "constraint").map(({ left, right }) => [left, right]),
  ];
  const beside = groups.filter(
    (terms) => name !== undefined && terms.some((each) => variableName(each) === name),
  );
  return [term, ...beside.flat().filter(({ kind }) => kind !== "variable")];
}

/** The constants that `term` may stand for: itself, or a column of the facts that it is read from. */
function constantsOf(graph: RuleGraph, rule: Rule, term: Term): string[] {
  const name = variableName(term);
  const facts = findAll(rule.body, "atom").flatMap((atom) => {
    const column = atom.args.findIndex((each) => name !== undefined && variableName(each) === name);
    return graph.rulesFor(atom.name).map(({ head }) => head.args[column]);
  });
  return [term, ...facts].flatMap((each) => stringValue(each) ?? []);
}

export function* lintPathPrefixes(graph: RuleGraph): Iterable<Finding> {
  for (const rule of graph.analysis.syntax.rules) {
    for (const { name, args, at } of findAll(rule.body, "functor")) {
      const [text, prefix] = args;
      if (name !== "str_starts_with" || !text || !prefix) continue;
      const context = contextOf(rule, text);
      // That functor has resolved `..` already.
      if (context.flatMap((term) => findAll(term, "functor")).some((call) => call.name === "url_path"))
        continue;
      const prefixes = constantsOf(graph, rule, prefix);
      const names = [
        variableName(text),
        ...context.flatMap((term) => findAll(term, "string").map(stringValue)),
      ];
      if (prefixes.length > 0 ? prefixes.some((each) => FOLDER.test(each)) : names.some(namesPath)) {
        yield {
          code: "path_prefix",
          message:
            'A prefix does not say where a path leads: "/work/../etc" and "/workshop" both start with "/work". Use @path_within(path, folder).',
          at,
        };
      }
    }
  }
}
