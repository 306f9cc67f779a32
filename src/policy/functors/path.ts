import { posix } from "node:path";
import { asciiLower } from "./strings.js";

/** A drive, or the share of a network path. */
const WINDOWS_ROOT = /^(?:[a-z]:(?=[/\\])|\\\\[^/\\.?][^/\\]*[/\\][^/\\]+)/i;
/** A home directory. Where that lies is unknown, so it counts as a root of its own. */
const HOME = /^~[^/\\]*/;
/**
 * What some tool would trim, unquote, expand or take for a URL, a drive or another machine. Windows drops the
 * blanks after `..`.
 */
const AMBIGUOUS =
  /\p{Cc}|^[\s"'$%]|[\s"']$|^[a-z][a-z\d+.-]*:[/\\]|^[a-z]:|^file:|^[/\\]{2}|(?:^|[/\\])\.\. /iu;

interface Location {
  /** `""` for the working directory. */
  root: string;
  /** `..` only at the start, where the path climbs above a root whose place is unknown. */
  steps: string[];
}

/** Where `path` leads under each way to read it: a backslash is a letter on POSIX and a separator on Windows. */
function readings(path: string): [Location, Location] | undefined {
  const drive = WINDOWS_ROOT.exec(path)?.[0];
  const start = drive ?? HOME.exec(path)?.[0] ?? "";
  const rest = path.slice(start.length);
  if (path === "" || AMBIGUOUS.test(drive === undefined ? path : `.${rest}`)) return undefined;
  const locate = (text: string): Location => {
    const root = start || (text.startsWith("/") ? "/" : "");
    const steps = posix.normalize(root === "/" || drive !== undefined ? `/${text}` : `./${text}`).split("/");
    return { root, steps: steps.filter((step) => step !== "" && step !== ".") };
  };
  const onWindows = locate(rest.replaceAll("\\", "/"));
  if (drive === undefined) return [locate(rest), onWindows];
  const folded = { root: asciiLower(drive), steps: onWindows.steps.map(asciiLower) };
  return [folded, folded];
}

/** Whether `path` is `folder` or lies under it, by its text alone: links are not followed. False when in doubt. */
export function pathWithin(path: string, folder: string): boolean {
  const outer = readings(folder);
  return (
    outer !== undefined &&
    (readings(path)?.every(({ root, steps }, index) => {
      const within = outer[index]!;
      return (
        root === within.root &&
        within.steps.every((step, depth) => step === steps[depth]) &&
        steps[within.steps.length] !== ".."
      );
    }) ??
      false)
  );
}

/** `path` as seen from `folder`. One that is not plainly relative stays as it is. */
export function pathFrom(folder: string, path: string): string {
  if (path === "" || folder === "." || /^[/\\~]/.test(path) || AMBIGUOUS.test(path)) return path;
  return folder === "" ? "" : `${folder.replace(/\/$/, "")}/${path}`;
}
