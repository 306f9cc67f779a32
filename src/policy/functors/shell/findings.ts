import type { Command, For, Redirection, SyntaxNode, Word } from "unbash";
import { loadUnbash } from "../libraries.js";
import { pathFrom } from "../path.js";
import type { Effect, Finding, FindingKind } from "./effects.js";
import { assignment, effectsOfCommand, xargs } from "./programs.js";
import { expand, quotedText, type Variables } from "./words.js";

const MAX_COMMAND = 200_000;
/** Counted in characters read and written. Loops and nested commands multiply them. */
const MAX_WORK = 2_000_000;
const MAX_FOLDERS = 32;
const MAX_DETAIL = 80;
const STREAM = /^\/dev\/(?:null|stdout|stderr)$/;
/** In some shells such a pattern also matches `..`. */
const MAY_MATCH_PARENT = /(?<=^|\/)\.(?:[*?[][^/]*|\.\*+)(?=\/|$)/g;

/** Constructs that do only what their parts do. */
const TRANSPARENT = new Set<SyntaxNode["type"]>([
  "CompoundList",
  "Subshell",
  "BraceGroup",
  "If",
  "Elif",
  "Redirected",
  "Time",
  "Negation",
]);

interface Scope {
  variables: Variables;
  inLoop?: boolean;
}

/** What a command's neighbours say about it. */
interface Position {
  /** What follows in its statement runs only if it succeeds. */
  guardsRest?: boolean;
  /** Its input is the names of files that an earlier command was judged for. */
  readsNames?: boolean;
}

function listsNames(node: SyntaxNode | undefined): boolean {
  if (node?.type !== "Command") return false;
  const words = [node.name?.value, ...node.args.map(({ text }) => text)].join(" ");
  return (
    /^(?:find|git ls-files)(?: |$)/.test(words) && !/printf|exec|format|-ls\b|[\\$]|['"]\w*['"]/.test(words)
  );
}

/** The parser reads a text once more for each substitution around it. */
const parsingWork = (text: string): number => text.length * text.split(/[$<>]\(/).length;

/** One walk over a command, in the order of its text. */
class Survey {
  readonly findings: Finding[] = [];
  /** The steps still to take, the next one last. */
  readonly #pending: (() => void)[] = [];
  /** A `cd` may fail or end with its subshell, so the shell may be in any folder that it was ever sent to. */
  #visited = ["."];
  #folders = this.#visited;
  #work = 0;

  constructor(command: string) {
    this.#script(command, { variables: new Map() });
    for (let step = this.#pending.pop(); step; step = this.#pending.pop()) step();
  }

  #spend(work: number): void {
    this.#work += work + 1;
    if (this.#work > MAX_WORK) throw new RangeError("too much work");
  }

  #next(steps: (() => void)[]): void {
    for (const step of steps.toReversed()) this.#pending.push(step);
  }

  #report(kind: FindingKind, detail: string): void {
    this.findings.push([kind, detail.slice(0, MAX_DETAIL)]);
  }

  #script(text: string, { inLoop }: Scope): void {
    this.#spend(parsingWork(text));
    this.#visit(loadUnbash().parse(text), { variables: new Map(), inLoop });
  }

  #children(node: SyntaxNode, scope: Scope, positionOf?: (previous?: SyntaxNode) => Position): void {
    const children: SyntaxNode[] = [];
    loadUnbash().forEachChild(node, (child) => children.push(child));
    this.#next(
      children.map((child, index) => () => this.#visit(child, scope, positionOf?.(children[index - 1]))),
    );
  }

  #visit(node: SyntaxNode, scope: Scope, position: Position = {}): void {
    this.#spend(0);
    switch (node.type) {
      case "Script":
        for (const { message } of node.errors ?? []) this.#report("unparsed", message);
        return this.#children(node, scope);
      case "Statement":
        this.#next([() => (this.#folders = this.#visited)]);
        return this.#children(node, scope);
      case "AndOr":
        return this.#children(node, scope, () => ({ guardsRest: !node.operators.includes("||") }));
      case "Pipeline":
        return this.#children(node, scope, (previous) => ({ readsNames: listsNames(previous) }));
      case "While":
        return this.#children(node, { ...scope, inLoop: true });
      case "For":
        return this.#loop(node, scope);
      case "Command":
        return this.#command(node, scope, position);
      case "Redirect":
      case "HereDoc":
      case "HereString":
        return this.#redirect(node, scope);
      default:
        if (TRANSPARENT.has(node.type)) return this.#children(node, scope);
        return this.#giveUp(node, node.type, scope);
    }
  }

  /** Reports a construct that is not understood, and still judges the commands inside it. */
  #giveUp(node: SyntaxNode, detail: string, scope: Scope): void {
    this.#report("unparsed", detail);
    const inside = [node];
    for (const each of inside) {
      // A word's parts are parsed only now.
      this.#spend(each.type === "Word" ? parsingWork(each.text) : 0);
      if (each.type === "Script" || each.type === "Statement") this.#next([() => this.#visit(each, scope)]);
      else loadUnbash().forEachChild(each, (child) => inside.push(child));
    }
  }

  #expand(word: Word, scope: Scope): string[] {
    const values = expand(word, scope.variables);
    for (const value of values ?? [word.text]) this.#spend(value.length);
    if (values === undefined) this.#giveUp(word, word.text, scope);
    return values ?? [word.text];
  }

  #loop(node: For, scope: Scope): void {
    const name = node.name.text;
    // A variable in capitals may be one that programs read, and an inner loop's value outlives that loop.
    if (!node.wordlist?.length || !/^[a-z][a-z\d]*$/.test(name) || scope.variables.has(name)) {
      return this.#giveUp(node, `for ${name}`, scope);
    }
    const values = node.wordlist.flatMap((word) => this.#expand(word, scope));
    this.#next(
      values.map((value) => () => {
        this.#spend(scope.variables.size);
        this.#visit(node.body, { variables: new Map(scope.variables).set(name, value), inLoop: true });
      }),
    );
  }

  #redirect(node: Redirection, scope: Scope): void {
    if (node.descriptor?.type === "FileDescriptorVariable") this.#report("unparsed", node.operator);
    if (node.type === "HereDoc") {
      if (quotedText(node.body.parts ?? [], scope.variables) === undefined)
        this.#giveUp(node, node.operator, scope);
      return;
    }
    for (const target of node.target ? this.#expand(node.target, scope) : []) {
      if (node.type === "HereString" || STREAM.test(target)) continue;
      if (node.operator.endsWith("&") && /^(?:\d+|-)$/.test(target)) continue;
      if (/^\/dev\/(?:tcp|udp)\//.test(target)) this.#report("network", target);
      else this.#touch(node.operator === "<" ? "path" : "writes", target, this.#folders);
    }
  }

  #command(node: Command, scope: Scope, { guardsRest, readsNames }: Position): void {
    for (const redirect of node.redirects) {
      this.#redirect(redirect, scope);
      // To a POSIX shell, `a &>file b` is two commands.
      if (redirect.operator.startsWith("&") && node.args.some(({ pos }) => pos > redirect.pos)) {
        this.#report("unparsed", redirect.operator);
      }
    }
    const wordsOf = (item: Command["args"][number]): string[] => {
      if (item.type === "Word") return this.#expand(item, scope);
      if (item.value.type === "Word" && !item.index && !item.append) {
        return this.#expand(item.value, scope).map((value) => `${item.name}=${value}`);
      }
      this.#giveUp(item, item.text, scope);
      return [];
    };
    const variables = node.prefix.flatMap((item) => (item.type === "Assignment" ? wordsOf(item) : []));
    this.#apply(variables.flatMap(assignment), scope, this.#folders);
    if (node.name === undefined) return;
    const words = [node.name, ...node.args].flatMap(wordsOf);
    const [name, ...args] = words;
    if (name === "cd") return this.#changeFolder(args, scope, guardsRest);
    const isFed =
      name === "xargs" && readsNames && node.redirects.every(({ operator }) => operator[0] !== "<");
    this.#apply(isFed ? xargs(args, name) : effectsOfCommand(words), scope, this.#folders);
  }

  #changeFolder([target = "~", ...rest]: string[], { inLoop }: Scope, guardsRest = false): void {
    if (inLoop || rest.length > 0 || /^-|^$/.test(target) || this.#visited.length > MAX_FOLDERS) {
      return this.#report("unparsed", "cd");
    }
    const reached = this.#touch("path", target, this.#folders);
    this.#visited = [...new Set([...this.#visited, ...reached])];
    this.#folders = guardsRest ? reached : this.#visited;
  }

  #apply(effects: readonly Effect[], scope: Scope, start: string[]): void {
    let folders = start;
    for (const [kind, base] of effects) {
      if (kind === "base") folders = [...start, ...this.#touch("path", base, folders)];
    }
    for (const [kind, value] of effects) {
      if (kind === "command") {
        this.#spend(value.join().length);
        this.#next([() => this.#apply(effectsOfCommand(value), scope, folders)]);
      } else if (kind === "script") this.#next([() => this.#script(value, scope)]);
      else if (kind === "path" || kind === "writes") this.#touch(kind, value, folders);
      else if (kind !== "base") this.#report(kind, value);
      if (kind === "runs") this.#touch("path", ".", folders);
    }
  }

  /** Reports a path as seen from each of `folders`, and returns those forms. */
  #touch(kind: "path" | "writes", path: string, folders: string[]): string[] {
    // A wildcard would hand such a file to a later program as an option.
    if (kind === "writes" && /(?:^|\/)-[^/]*\/?$/.test(path)) this.#report("unparsed", path);
    const readings = [...new Set([path, path.replace(MAY_MATCH_PARENT, "..")])];
    const forms = folders.flatMap((folder) => readings.map((reading) => pathFrom(folder, reading)));
    for (const form of forms) {
      this.#spend(form.length);
      this.findings.push(["path", form]);
      if (kind === "writes") this.findings.push([kind, form]);
    }
    return forms;
  }
}

/** What a command line for Bash or a POSIX shell would do. Relative paths start where the command does. */
export function shellFindings(command: string): Finding[] {
  if (command.length > MAX_COMMAND) return [["unparsed", "a command that is too long"]];
  // Shells and terminals disagree about these, and they can hide a part of the command from whoever approves it.
  if (/[^\P{Cc}\t\n]/u.test(command)) return [["unparsed", "a control character"]];
  try {
    return new Survey(command).findings;
  } catch (error) {
    if (error instanceof RangeError) return [["unparsed", "a command that is too complex"]];
    throw error;
  }
}
