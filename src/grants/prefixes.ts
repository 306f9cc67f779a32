import { sep } from "node:path";

const SEPARATOR = sep === "/" ? "/" : /[\\/]/;
const ESCAPED_SYNTAX = /%(?:25)*(2e|2f|5c)/gi;
const PARENT_SEGMENT = /(?:^|[\\/])\.\.\s*(?:$|[\\/;?#])/;
const PLAIN = /^[\w./:-]*$/;
const CONTROL = /\p{Cc}/u;

/**
 * Whether some reader of `text` could step out of a folder. `..` is refused rather than resolved, since a
 * symbolic link changes where it leads, and so are the spellings that a server decodes or folds into it.
 */
function mayClimb(text: string): boolean {
  if (PLAIN.test(text)) return text.includes("..") && PARENT_SEGMENT.test(text);
  const decoded = text
    .normalize("NFKC")
    .replace(ESCAPED_SYNTAX, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  return CONTROL.test(text) || PARENT_SEGMENT.test(decoded);
}

/** A root, then the segments below it. Undefined for a value that no prefix may cover. */
type Location = readonly string[] | undefined;

export function pathLocation(path: string): Location {
  if (mayClimb(path)) return undefined;
  const parts = path.split(SEPARATOR);
  const segments = parts.filter((part) => part !== "" && part !== ".");
  if (path !== "" && parts[0] === "") return ["/", ...segments];
  return segments.length > 0 ? [".", ...segments] : undefined;
}

export function urlLocation(text: string): Location {
  // Parsers disagree about backslashes, spaces and missing slashes, and so about the host.
  if (!/^[a-z][a-z\d+.-]*:\/\/[^\s\\]*$/i.test(text) || !URL.canParse(text)) return undefined;
  const url = new URL(text);
  if (url.username || url.password || mayClimb(text.replace(/[?#].*/, ""))) return undefined;
  return [`${url.protocol}//${url.host}`, ...url.pathname.replace(/\/$/, "").split("/").slice(1)];
}

/** Compares whole segments, so `/data` does not cover `/database`. */
export function isBelow(
  value: unknown,
  prefixes: readonly string[],
  locate: (text: string) => Location,
): boolean {
  const location = typeof value === "string" ? locate(value) : undefined;
  if (!location) return false;
  return prefixes.some((prefix) => locate(prefix)?.every((segment, index) => segment === location[index]));
}
