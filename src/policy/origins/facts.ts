/** Reads a policy's descriptions of its tools. They may follow from the session's facts, but not from its messages. */

import { Evaluator } from "../../datalog/evaluator.js";
import { Depends, type Relation } from "../../datalog/ir.js";
import type { Limits } from "../../datalog/limits.js";
import type { Program } from "../../datalog/program.js";
import { Run } from "../../datalog/run.js";
import { type Problems, messageOf } from "../../datalog/source.js";
import { PolicyError } from "../../errors.js";
import type { PolicyContext } from "../types.js";
import { DESCRIPTIONS, Descriptions } from "./descriptions.js";

export class DescriptionFacts {
  readonly #relations = new Map<string, Relation>();
  readonly #evaluator = new Evaluator();
  readonly #known = new WeakMap<PolicyContext, Descriptions>();
  #fixed: Descriptions | undefined;

  constructor(program: Program, problems: Problems) {
    for (const relation of program.relations) {
      const { name, columns, depends, clauses, isBuiltIn } = relation;
      if (isBuiltIn || !Object.hasOwn(DESCRIPTIONS, name) || clauses.length === 0) continue;
      const at = clauses[0]?.rule?.at ?? 0;
      if (columns.length !== DESCRIPTIONS[name as keyof typeof DESCRIPTIONS])
        problems.report("type", `Origin reads ${name} as "forebear/descriptions.dl" declares it.`, at);
      else if (depends > Depends.context)
        problems.report("type", `${name} describes tools, so it cannot depend on calls or messages.`, at);
      this.#relations.set(name, relation);
    }
  }

  /** Reads them now if they are the same in every session, so that a malformed one is found at load. */
  check(limits: Required<Limits>): void {
    if ([...this.#relations.values()].every(({ depends }) => depends === 0))
      this.#fixed = this.#read(new Run(limits));
  }

  of(context: PolicyContext, newRun: () => Run): Descriptions {
    if (this.#fixed) return this.#fixed;
    if (!this.#known.has(context)) this.#known.set(context, this.#read(newRun()));
    return this.#known.get(context)!;
  }

  #read(run: Run): Descriptions {
    const rows = new Map<string, string[][]>();
    for (const [name, relation] of this.#relations) {
      rows.set(
        name,
        this.#evaluator.rows(relation, run).map((row) => row.map(String)),
      );
    }
    try {
      return new Descriptions((name) => rows.get(name) ?? []);
    } catch (cause) {
      throw new PolicyError("type", `A tool's description is malformed: ${messageOf(cause)}.`, { cause });
    }
  }
}
