import type { Decision } from "../engine/decision.js";
import { admittedValues, type Constraint } from "../grants/constraints.js";
import type { GrantStatus } from "../grants/grant.js";
import { reasons } from "../grants/reasons.js";
import type { Value } from "./values.js";

/** The term of a grant that a call broke. */
export interface BrokenLimit {
  /** The call's own grant, or the ancestor that has the term. */
  grant: GrantStatus;
  /** As `describeGrant` labels it. */
  term: string;
  /** The values of the call that are outside it. */
  values: Value[];
  remedy: string;
}

/** Grants are told apart by their place in the session. */
export const grantName = (grant: GrantStatus, grants: readonly GrantStatus[]): string =>
  `grant ${grants.indexOf(grant) + 1}`;

/** A grant's terms and use, as pairs of label and text. */
export function describeGrant(
  grant: GrantStatus,
  grants: readonly GrantStatus[],
): [label: string, text: string][] {
  const { maxSpendCents, spentCents, closed, denied } = grant;
  const related = (label: string, id: string | undefined): [string, string][] =>
    grants.filter(({ grantId }) => grantId === id).map((other) => [label, grantName(other, grants)]);
  const rows: [string, string][] = [
    ...related("within", grant.parentGrantId),
    ...related("retries", grant.retryOf),
    ["tools", grant.tools.map(({ name }) => name).join(", ") || "none"],
    ...grant.resources.map(({ path, oneOf, check, ...limits }): [string, string] => {
      const terms = Object.entries(limits).map(([limit, value]) => `${limit} ${JSON.stringify(value)}`);
      if (oneOf) terms.unshift(oneOf.map((value) => JSON.stringify(value)).join(", "));
      return [path, [...terms, ...(check ? ["checked by the app"] : [])].join("; ")];
    }),
    ["calls", `${grant.toolCalls} of ${grant.maxToolCalls}`],
  ];
  if (maxSpendCents !== undefined) rows.push(["spend", `${spentCents} of ${maxSpendCents} cents`]);
  const triedTo = denied.some(({ code }) => code === "redelegation_forbidden");
  if (grant.mayRedelegate || triedTo)
    rows.push(["redelegation", grant.mayRedelegate ? "allowed" : "not allowed"]);
  const time = (iso: string): string => `${iso.slice(0, 19).replace("T", " ")}Z`;
  rows.push(["issued", time(grant.issuedAt)]);
  if (!closed || denied.some(({ code }) => code === "grant_expired"))
    rows.push(["expires", time(grant.expiresAt)]);
  if (closed) rows.push(["closed", closed.reason.replace("_", " ")]);
  if (denied.length > 0)
    rows.push(["denied", [...new Set(denied.map(({ tool = "unknown tool" }) => tool))].join(", ")]);
  return rows;
}

function isOutside({ text }: Value, constraint: Constraint): boolean {
  const admits = (value: unknown): boolean =>
    Boolean(admittedValues({ ...constraint, path: "value" }, { value }, true));
  return !admits(text) && !(String(Number(text)) === text && admits(Number(text)));
}

/** Undefined unless a grant denied the call. `values` are the call's. */
export function brokenLimit(
  { grantId, tool, args, reasons: [reason] }: Decision,
  values: readonly Value[],
  grants: readonly GrantStatus[],
): BrokenLimit | undefined {
  const lineage = grants.filter((grant) => grant.grantId === grantId);
  for (const { parentGrantId } of lineage)
    lineage.push(...grants.filter((each) => each.grantId === parentGrantId));
  const [own] = lineage;
  if (!own || !reason) return undefined;
  const limit = (term: string, remedy: string, grant = own): BrokenLimit => ({
    grant,
    term,
    remedy,
    values: [],
  });

  const named = lineage
    .flatMap((grant) => grant.resources.map((constraint) => ({ grant, constraint })))
    .filter(({ constraint: { path } }) => reason.message.startsWith(`The argument ${path} `));
  const broken =
    named.find(({ constraint }) => !admittedValues(constraint, args, true)) ??
    named.find(({ constraint }) => constraint.check);
  if (broken && reason.code === "resource_out_of_scope") {
    const { path } = broken.constraint;
    const given = values.filter((value) => value.path === path);
    const outside = given.filter((value) => isOutside(value, broken.constraint));
    const remedy = `Stay within the grant's limit on ${path}, or widen resources.${path} where the task is delegated`;
    return { ...limit(path, remedy, broken.grant), values: outside.length > 0 ? outside : given };
  }
  switch (reason.code) {
    case "tool_not_allowed":
    case "audience_mismatch":
      return limit("tools", `Add ${tool} to the grant's tools where the task is delegated`);
    case "redelegation_forbidden":
      return limit("redelegation", "Set mayRedelegate in the grant");
    case "grant_expired":
      return limit("expires", "Delegate the task again, or with a longer ttlSeconds");
    case "grant_revoked":
      return limit("closed", "Delegate the task again");
    case "budget_exceeded":
      if (reason.message === reasons.unpriced().message)
        return limit("spend", `Configure costCents for ${tool}`);
      if (reason.message === reasons.spend().message)
        return limit("spend", "Raise the grant's maxSpendCents");
      return limit(
        "calls",
        "Raise the grant's maxToolCalls",
        lineage.find((each) => each.toolCalls >= each.maxToolCalls),
      );
    default:
      return undefined;
  }
}
