import type { Attribute, Name, TypeDeclaration } from "./ast.js";
import type { PrimitiveType } from "./host.js";
import { type Problems, suggestName } from "./source.js";

export interface Field {
  name: string;
  type: Type;
}

export interface Type {
  name: string;
  /** `unknown` stands in after an error, and fits everything. */
  base: PrimitiveType | "record" | "adt" | "unknown";
  parent?: Type;
  members?: Type[];
  /** Of a record. */
  fields?: Field[];
}

export interface Branch {
  type: Type;
  /** Position among the branches of its type. */
  tag: number;
  fields: Field[];
}

export const PRIMITIVES: Record<PrimitiveType, Type> = {
  symbol: { name: "symbol", base: "symbol" },
  number: { name: "number", base: "number" },
  unsigned: { name: "unsigned", base: "unsigned" },
  float: { name: "float", base: "float" },
};
export const UNKNOWN: Type = { name: "unknown", base: "unknown" };

export const isPrimitive = (base: string): base is PrimitiveType => Object.hasOwn(PRIMITIVES, base);

export function isSubtype(type: Type, of: Type): boolean {
  if (type === of || type === UNKNOWN || of === UNKNOWN || of.name === type.base) return true;
  if (type.members) return type.members.every((member) => isSubtype(member, of));
  if (of.members?.some((member) => isSubtype(type, member))) return true;
  return type.parent !== undefined && isSubtype(type.parent, of);
}

/** The types and branches that a program declares. */
export class TypeTable {
  readonly branches = new Map<string, Branch>();
  readonly #types = new Map<string, Type>(Object.entries(PRIMITIVES));
  readonly #declarations = new Map<string, TypeDeclaration>();
  readonly #resolving = new Set<string>();
  readonly #broken: ReadonlySet<string>;
  readonly #problems: Problems;

  constructor(declarations: readonly TypeDeclaration[], broken: ReadonlySet<string>, problems: Problems) {
    this.#broken = broken;
    this.#problems = problems;
    for (const declaration of declarations) {
      const { name, kind, at } = declaration;
      if (this.#declarations.has(name) || isPrimitive(name)) {
        problems.report("redefinition", `The type ${name} is already defined.`, at);
        continue;
      }
      this.#declarations.set(name, declaration);
      // These exist before their fields do, since they may refer to themselves.
      if (kind === "record" || kind === "adt") this.#types.set(name, { name, base: kind });
    }
    for (const declaration of this.#declarations.values()) this.#complete(declaration);
  }

  resolve({ name, at }: Name): Type {
    const known = this.#types.get(name);
    if (known) return known;
    const declaration = this.#declarations.get(name);
    if (!declaration) {
      const names = [...this.#types.keys(), ...this.#declarations.keys()];
      const hint = name === "string" ? " Did you mean symbol?" : suggestName(name, names);
      if (!this.#broken.has(name)) this.#problems.report("undeclared", `Unknown type ${name}.${hint}`, at);
      return UNKNOWN;
    }
    if (this.#resolving.has(name)) {
      this.#problems.report("type", `The type ${name} is defined by itself.`, at);
      return UNKNOWN;
    }
    this.#resolving.add(name);
    const type = this.#derive(declaration);
    this.#types.set(name, type);
    return type;
  }

  fields(attributes: readonly Attribute[]): Field[] {
    const seen = new Set<string>();
    return attributes.map(({ name, type, at }) => {
      if (seen.has(name)) this.#problems.report("redefinition", `The name ${name} is used twice here.`, at);
      seen.add(name);
      return { name, type: this.resolve(type) };
    });
  }

  #derive(declaration: TypeDeclaration): Type {
    const { name, at } = declaration;
    const names =
      "members" in declaration ? declaration.members : "parent" in declaration ? [declaration.parent] : [];
    const parts = names.map((part) => this.resolve(part));
    const first = parts[0]!;
    if (declaration.kind === "union" && parts.length === 1) return first;
    if (parts.includes(UNKNOWN)) return UNKNOWN;
    if (!isPrimitive(first.base) || parts.some(({ base }) => base !== first.base)) {
      this.#problems.report(
        "type",
        `The type ${name} must be built on one of symbol, number, unsigned and float.`,
        at,
      );
      return UNKNOWN;
    }
    return {
      name,
      base: first.base,
      ...(declaration.kind === "union" ? { members: parts } : { parent: first }),
    };
  }

  #complete(declaration: TypeDeclaration): void {
    const type = this.resolve(declaration);
    if (declaration.kind === "record") type.fields = this.fields(declaration.fields);
    if (declaration.kind !== "adt") return;
    declaration.branches.forEach(({ name, fields, at }, tag) => {
      if (this.branches.has(name))
        this.#problems.report("redefinition", `The branch ${name} is already defined.`, at);
      else this.branches.set(name, { type, tag, fields: this.fields(fields) });
    });
  }
}
