import { isUtf8 } from "node:buffer";
import { readFile } from "node:fs/promises";
import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  visit,
} from "yaml";
import { messageOf, normalizeText, suggestName } from "../../datalog/source.js";
import { fileError, InputError, NOT_UTF8 } from "./input-error.js";

interface YamlFile {
  path: string;
  document: Document;
  lines: LineCounter;
}

/** A value in a YAML file. Each reader checks its shape and fails with the file, the line and the cause. */
export class Field {
  readonly value: unknown;
  readonly line: number;
  readonly #file: YamlFile;
  readonly #label: string;
  /** Undefined for a value that a merge key brought in. */
  readonly #node: unknown;

  constructor(file: YamlFile, label: string, value: unknown, node: unknown, line: number) {
    this.value = value;
    this.line = line;
    this.#file = file;
    this.#label = label;
    this.#node = isAlias(node) ? node.resolve(file.document) : node;
  }

  get file(): string {
    return this.#file.path;
  }

  /** The line on which the text itself starts, which for a `|` block is the next one. */
  get textLine(): number {
    const isBlock = isScalar(this.#node) && this.#node.type?.startsWith("BLOCK");
    return this.#lineOf(this.#node) + (isBlock ? 1 : 0);
  }

  get isCollection(): boolean {
    return typeof this.value === "object" && this.value !== null;
  }

  fail(problem: string): never {
    throw new InputError(`${this.#label} ${problem}`, { file: this.file, line: this.line });
  }

  /** A scalar as it was written, so that `007` and `1.50` keep their digits. */
  text(): string {
    if (this.isCollection) this.fail('must be text; quote it if it holds ": " or starts with a bracket');
    if (typeof this.value === "string") return this.value;
    return (isScalar(this.#node) ? this.#node.source : undefined) ?? JSON.stringify(this.value ?? "");
  }

  name(): string {
    return this.text() || this.fail("must not be empty");
  }

  oneOf<Choice extends string>(choices: readonly Choice[]): Choice {
    const text = this.text();
    return (
      choices.find((choice) => choice === text) ??
      this.fail(`must be one of ${choices.join(", ")}, not ${JSON.stringify(text)}`)
    );
  }

  boolean(): boolean {
    return typeof this.value === "boolean" ? this.value : this.fail("must be true or false");
  }

  /** An empty value is an empty list. */
  list(itemLabel = `an item of ${this.#label}`): Field[] {
    if (this.value === null) return [];
    if (!Array.isArray(this.value)) this.fail("must be a list");
    return this.value.map((value, index) => {
      const node = isSeq(this.#node) ? this.#node.items[index] : undefined;
      return new Field(this.#file, itemLabel, value, node, this.#lineOf(node));
    });
  }

  /** One text or a list of them. */
  texts(): string[] {
    return Array.isArray(this.value) ? this.list().map((item) => item.name()) : [this.name()];
  }

  entries(): [string, Field][] {
    if (!this.isCollection || Array.isArray(this.value)) this.fail("must be a map of keys and values");
    const pairs = isMap(this.#node) ? this.#node.items : [];
    return Object.entries(this.value as object).map(([key, value]) => {
      const pair = pairs.find((each) => String(each.key) === key);
      return [key, new Field(this.#file, `"${key}"`, value, pair?.value, this.#lineOf(pair?.key))];
    });
  }

  /** Refuses any other key, since a misspelled one would silently test nothing. Keys that start `x-` are free. */
  map<Key extends string>(keys: readonly Key[]): Partial<Record<Key, Field>> {
    const entries = this.entries().filter(([key]) => !key.startsWith("x-"));
    for (const [key, field] of entries) {
      if (keys.includes(key as Key)) continue;
      field.fail(
        `is not a key of ${this.#label}.${suggestName(key, keys) || ` Its keys are ${keys.join(", ")}.`}`,
      );
    }
    return Object.fromEntries(entries) as Partial<Record<Key, Field>>;
  }

  #lineOf(node: unknown): number {
    return isNode(node) && node.range ? this.#file.lines.linePos(node.range[0]).line : this.line;
  }
}

const MAX_ALIASES = 10_000;
const NO_BREAK_SPACE = "a no-break space stands where YAML needs an ordinary one";

/** Reads a YAML or JSON file. `label` names the whole of it in messages. */
export async function readYaml(path: string, label: string): Promise<Field> {
  const bytes = await readFile(path).catch((error: unknown) => {
    throw fileError(error, path);
  });
  if (!isUtf8(bytes) || bytes.includes(0)) throw new InputError(NOT_UTF8, { file: path });
  const lines = new LineCounter();
  const text = normalizeText(bytes.toString());
  const document = parseDocument(text, {
    lineCounter: lines,
    merge: true,
    prettyErrors: false,
    logLevel: "error",
  });
  const failAt = (offset: number, message: string): never => {
    throw new InputError(message, { file: path, line: lines.linePos(offset).line });
  };
  const hardSpace = text.search(/^[ \t]*(?:- )?(?:[\w-]+:|-)?\u00a0/m);
  if (hardSpace >= 0 && document.errors.length > 0) failAt(hardSpace, NO_BREAK_SPACE);
  const [problem] = [...document.errors, ...document.warnings];
  if (problem)
    failAt(
      problem.pos[0],
      problem.code === "MULTIPLE_DOCS" ? "the file holds more than one YAML document" : problem.message,
    );
  visit(document, {
    Alias(_, alias, ancestors) {
      const target = alias.resolve(document);
      if (!target) failAt(alias.range?.[0] ?? 0, `no anchor &${alias.source} comes before *${alias.source}`);
      else if (ancestors.includes(target))
        failAt(alias.range?.[0] ?? 0, `*${alias.source} is inside its own anchor`);
    },
    Scalar(_, { type, source = "", range }) {
      if (type === "PLAIN" && /^[\w-]+:\u00a0/.test(source)) failAt(range?.[0] ?? 0, NO_BREAK_SPACE);
      if (type === "PLAIN" && /^[\u201c\u2018].*[\u201d\u2019]$/s.test(source)) {
        failAt(
          range?.[0] ?? 0,
          `${source} is in curly quotes, which YAML takes as part of the text; use straight ones`,
        );
      }
    },
  });
  try {
    return new Field(
      { path, document, lines },
      label,
      document.toJS({ maxAliasCount: MAX_ALIASES }),
      document.contents,
      1,
    );
  } catch (error) {
    throw new InputError(messageOf(error), { file: path });
  }
}
