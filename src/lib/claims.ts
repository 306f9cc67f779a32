import { isObject } from "./option-rules.js";

/**
 * The claim at `path`, such as `realm_access.roles`. A name may hold dots itself, as Auth0's URLs and Keycloak's
 * client ids do, so the longest name that exists is taken at each level.
 */
export function claimAt(claims: unknown, path: string): unknown {
  if (!isObject(claims)) return undefined;
  for (let end = path.length; end > 0; end = path.lastIndexOf(".", end - 1)) {
    const name = path.slice(0, end);
    if (!Object.hasOwn(claims, name)) continue;
    return end === path.length ? claims[name] : claimAt(claims[name], path.slice(end + 1));
  }
  return undefined;
}

/** A claim that names one thing. Keycloak names an organization by a list or an object with one member. */
export function soleName(claim: unknown): string | undefined {
  const names: unknown[] = isObject(claim) && !Array.isArray(claim) ? Object.keys(claim) : [claim].flat();
  return names.length === 1 && typeof names[0] === "string" && names[0] !== "" ? names[0] : undefined;
}
