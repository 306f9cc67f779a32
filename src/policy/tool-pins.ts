/** Reads the facts of "forebear/tool-pins.dl", which a session needs before any call: when a model is shown a tool. */

import { Evaluator } from "../datalog/evaluator.js";
import type { Limits } from "../datalog/limits.js";
import type { Program } from "../datalog/program.js";
import { Run } from "../datalog/run.js";
import { PolicyError } from "../errors.js";
import type { ToolPins } from "./types.js";

/** Undefined for a policy that does not include that file, whatever it calls its own relations. */
export function readToolPins(program: Program, limits: Required<Limits>): ToolPins | undefined {
  const relations = new Map(program.relations.map((relation) => [relation.name, relation]));
  if (!relations.has("pins_changed")) return undefined;
  const rowsOf = (name: string): string[][] => {
    const relation = relations.get(name);
    if (!relation) return [];
    if (relation.depends !== 0)
      throw new PolicyError("type", `${name} must be the same in every session: state it as facts.`);
    return new Evaluator().rows(relation, new Run(limits)).map((row) => row.map(String));
  };
  const pins = new Map<string, string[]>();
  for (const [tool = "", pin = ""] of rowsOf("PinnedTool")) pins.set(tool, [...(pins.get(tool) ?? []), pin]);
  return { pins, untrustedPrefixes: rowsOf("UntrustedDescriptions").flat() };
}
