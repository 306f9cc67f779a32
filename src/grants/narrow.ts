import { GrantError } from "../errors.js";
import { reachesBeyond } from "./constraints.js";
import type { LiveGrant } from "./live-grant.js";
import { reasons } from "./reasons.js";
import type { CheckedRequest } from "./request.js";

function tooWide(
  field: string,
  problem = "asks for more than the delegating agent's own grant has",
): GrantError {
  return new GrantError("grant_too_wide", `A grant can only narrow: ${field} ${problem}.`, { field });
}

/**
 * Refuses a request that asks for more than `parent` has. This is for a clear message; what a request leaves
 * unsaid is safe too, because every call is held to the constraints and budgets of all ancestors.
 */
export function assertNarrows(request: CheckedRequest, parent: LiveGrant): void {
  if (!parent.grant.mayRedelegate) {
    throw new GrantError("redelegation_forbidden", `${reasons.redelegation().message}.`, {
      field: "mayRedelegate",
    });
  }
  for (const [name, { implementation }] of request.tools) {
    if (parent.tools.get(name)?.implementation !== implementation) {
      throw tooWide("tools", `has a tool ${name} that the delegating agent was not granted`);
    }
  }
  for (const field of ["maxToolCalls", "maxSpendCents"] as const) {
    if ((request[field] ?? 0) > (parent.original[field] ?? Infinity)) throw tooWide(field);
  }
  const inherited = parent.lineage.flatMap(({ grant }) => grant.resources);
  for (const inner of request.resources) {
    if (inherited.some((outer) => outer.path === inner.path && reachesBeyond(inner, outer))) {
      throw tooWide(`resources.${inner.path}`);
    }
  }
}
