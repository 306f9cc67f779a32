import type { Binding } from "../../engine/engine.js";
import type { Fact } from "../../policy/types.js";
import type { Field } from "./yaml-file.js";

/** Who a session runs as, and its `PolicyMetadata`. */
export type SessionTerms = Pick<Binding, "principal" | "roles" | "tenant" | "entity" | "facts">;

export interface SessionFlags {
  /** Path of a facts file. */
  facts?: string | undefined;
  principal?: string | undefined;
  role?: string[] | undefined;
  tenant?: string | undefined;
}

export function readFacts(field: Field | undefined): Fact[] {
  const shape = "must be [relation, a] or [relation, a, b]";
  if (field && field.value !== null && !Array.isArray(field.value))
    field.fail(`must be a list, and each fact ${shape}`);
  return (field?.list("a fact") ?? []).map((fact: Field): Fact => {
    const [relation, a, b, ...extra] = Array.isArray(fact.value) ? fact.list("a part of a fact") : [];
    if (!relation || !a || extra.length > 0) fact.fail(shape);
    return b === undefined || b.value === null
      ? [relation.name(), a.text()]
      : [relation.name(), a.text(), b.text()];
  });
}

/** `base` with what the flags state in its place. Facts add up. */
export async function sessionTerms(
  flags: SessionFlags,
  base: SessionTerms = { facts: [] },
): Promise<SessionTerms> {
  const file =
    flags.facts === undefined
      ? undefined
      : await (await import("./yaml-file.js")).readYaml(flags.facts, "a facts file");
  if (file?.value === null) file.fail("is empty; write [] for no facts");
  return {
    principal: flags.principal ?? base.principal,
    roles: flags.role ?? base.roles,
    tenant: flags.tenant ?? base.tenant,
    entity: base.entity,
    facts: [...base.facts, ...readFacts(file)],
  };
}
