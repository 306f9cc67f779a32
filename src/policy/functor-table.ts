import type { FunctorDeclaration, Name } from "../datalog/ast.js";
import type { Functor, PrimitiveType } from "../datalog/host.js";
import { type Problems, plural, suggestName } from "../datalog/source.js";
import { isPrimitive, type TypeTable, UNKNOWN } from "../datalog/types.js";
import { EXTRA_FUNCTORS, FUNCTORS } from "./functors/index.js";

type Signature = Omit<Functor, "call">;
type Found = { functor: Functor; isCustom: boolean };

const ORACLE = "llm_check_fn";
const BUILT_IN = new Map(Object.entries({ ...FUNCTORS, ...EXTRA_FUNCTORS }));
/** SASY has these and Forebear does not. An app may supply one without declaring it. */
const ABSENT = new Map<string, Signature>([
  [ORACLE, { parameters: ["symbol", "symbol"], result: "unsigned" }],
  ["normalize_cmd", { parameters: ["symbol"], result: "symbol" }],
  ["dangerous_rm", { parameters: ["symbol"], result: "unsigned" }],
  ["cmd_invokes", { parameters: ["symbol", "symbol"], result: "unsigned" }],
  ["cmd_runs_sub", { parameters: ["symbol", "symbol", "symbol"], result: "unsigned" }],
  ["cmd_egress_class", { parameters: ["symbol", "symbol"], result: "unsigned" }],
  ["cmd_hidden_in_code", { parameters: ["symbol"], result: "unsigned" }],
  ["count_urls", { parameters: ["symbol"], result: "unsigned" }],
]);

const describe = ({ parameters, result }: Signature): string =>
  `(${parameters.map((each) => (typeof each === "string" ? each : "symbol")).join(", ")}): ${result}`;

/** Says what each `@name` in a policy means, and notes which ones it calls. */
export class FunctorTable {
  readonly customCalled = new Set<string>();
  readonly extensionsCalled = new Set<string>();
  readonly #declarations = new Map<string, FunctorDeclaration>();
  readonly #supplied: ReadonlyMap<string, unknown>;
  readonly #found = new Map<string, Found>();
  readonly #problems: Problems;

  constructor(declarations: readonly FunctorDeclaration[], supplied: object, problems: Problems) {
    this.#supplied = new Map(Object.entries(supplied));
    this.#problems = problems;
    for (const declaration of declarations) {
      const { name, at } = declaration;
      if (this.#declarations.has(name)) problems.report("redefinition", `@${name} is already declared.`, at);
      else this.#declarations.set(name, declaration);
    }
  }

  readonly resolve = (use: Name, types: TypeTable): Found | undefined => {
    if (use.at < 0) return { functor: BUILT_IN.get(use.name)!, isCustom: false };
    const found = this.#found.get(use.name) ?? this.#lookUp(use, types);
    if (found) this.#found.set(use.name, found);
    return found;
  };

  #lookUp({ name, at }: Name, types: TypeTable): Found | undefined {
    const declaration = this.#declarations.get(name);
    const builtIn = BUILT_IN.get(name);
    const signature = declaration ? this.#signatureOf(declaration, types) : ABSENT.get(name);
    if (declaration && !signature) return undefined;
    if (signature && this.#supplied.has(name))
      return this.#custom({ name, at: declaration?.at ?? at }, signature);
    if (this.#supplied.has(name)) {
      const message = `@${name} was given to compilePolicy but has no declaration, such as: .functor ${name}(text: symbol): unsigned`;
      return this.#fail("undeclared", message, at);
    }
    if (builtIn && (!signature || describe(signature) === describe(builtIn))) {
      if (!signature && Object.hasOwn(EXTRA_FUNCTORS, name)) this.extensionsCalled.add(name);
      return { functor: builtIn, isCustom: false };
    }
    if (!signature) {
      return this.#fail(
        "undeclared",
        `Unknown functor @${name}.${suggestName(name, [...BUILT_IN.keys(), ...this.#declarations.keys()], "@")}`,
        at,
      );
    }
    const problem =
      declaration || name === ORACLE
        ? `@${name} has no implementation`
        : `Shell functors such as @${name} are not supported`;
    const hint = declaration ? suggestName(name, this.#supplied.keys()) : "";
    return this.#fail(
      "unsupported",
      `${problem}. Pass one in the option functors: { ${name} }.${hint}`,
      declaration?.at ?? at,
    );
  }

  #signatureOf({ name, parameters, result }: FunctorDeclaration, types: TypeTable): Signature | undefined {
    const bases: PrimitiveType[] = [];
    for (const typeName of [result, ...parameters]) {
      const type = types.resolve(typeName);
      if (type === UNKNOWN) return undefined;
      if (!isPrimitive(type.base)) {
        return this.#fail(
          "unsupported",
          `@${name} can take and return only symbols and numbers.`,
          typeName.at,
        );
      }
      bases.push(type.base);
    }
    return { result: bases[0]!, parameters: bases.slice(1) };
  }

  #custom({ name, at }: Name, signature: Signature): Found | undefined {
    const call = this.#supplied.get(name);
    if (typeof call !== "function")
      return this.#fail("type", `The implementation of @${name} is not a function.`, at);
    if (Object.prototype.toString.call(call) === "[object AsyncFunction]") {
      return this.#fail(
        "type",
        `The implementation of @${name} is async, and functors must be synchronous.`,
        at,
      );
    }
    if (call.length > signature.parameters.length) {
      const message = `@${name} is declared with ${plural(signature.parameters.length, "parameter")}, but its implementation needs ${call.length}.`;
      return this.#fail("arity", message, at);
    }
    this.customCalled.add(name);
    return { functor: { ...signature, call: call as Functor["call"] }, isCustom: true };
  }

  #fail(...problem: Parameters<Problems["report"]>): undefined {
    this.#problems.report(...problem);
    return undefined;
  }
}
