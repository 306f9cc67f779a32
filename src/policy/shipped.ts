import { readdirSync, readFileSync } from "node:fs";

const FOLDER = new URL("../../policies/", import.meta.url);

/**
 * The text of each shipped policy, by the name that includes it. The build replaces this module by its value
 * (scripts/bundle.mjs), so the package reads no file of its own, and works in any bundle.
 */
export const SHIPPED_POLICIES: ReadonlyMap<string, string> = new Map(
  readdirSync(FOLDER)
    .filter((name) => name.endsWith(".dl"))
    .map((name) => [`forebear/${name}`, readFileSync(new URL(name, FOLDER), "utf8")]),
);
