/**
 * Files on a disk or in a sandbox, where neither the state nor a store sees them. What is written is noted by the
 * file's name alone, since many paths lead to one file, and its readers depend on that.
 */

import { posix } from "node:path";
import type { Computation } from "./computation.js";
import { declare } from "./sources.js";
import { recallOrigin, rememberOrigin, subjectOf } from "./values.js";

/** The name under which `ToolOutput` lists memory and skills that the session did not write. */
const MEMORY = "forebear:memory";

const ANY_FILE = subjectOf(["files"], null);
const UNNAMED_FILE = subjectOf(["file"], null);

const subjectOfName = (path: string): string =>
  subjectOf(
    ["file name"],
    posix
      .basename(posix.resolve("/", path.replaceAll("\\", "/")))
      .normalize()
      .toLowerCase(),
  );
/** Stored sessions also hold notes by whole path. */
const subjectOfPath = (path: string): string => subjectOf(["file"], posix.resolve("/", path));
const subjectOfText = (text: string): string => subjectOf(["file text"], text.trim());

/** Without a `path` it may have been any file, as in a listing, a search or a shell command. */
export async function readFile(reader: Computation, path?: string): Promise<void> {
  const subjects = path === undefined ? [ANY_FILE] : [subjectOfName(path), subjectOfPath(path), UNNAMED_FILE];
  for (const subject of subjects) reader.consumeAll((await recallOrigin(reader.session, subject)) ?? []);
}

/** Without a `path` it may have been any file. `texts` are what `loadInstructions` may later be given of it. */
export async function writeFile(
  writer: Computation,
  path?: string,
  texts: readonly string[] = [],
): Promise<void> {
  const { session } = writer;
  const origin = [await session.join(writer.inputs(), "state")];
  const file = path === undefined ? UNNAMED_FILE : subjectOfName(path);
  for (const subject of [file, ANY_FILE, ...texts.map(subjectOfText)])
    await rememberOrigin(session, subject, origin);
}

/** `text` goes from a file into the prompt. In a strict session it is untrusted, unless the session wrote it. */
export async function loadInstructions(reader: Computation, text: string): Promise<void> {
  const { session } = reader;
  if (session.strict && text.trim() && !(await recallOrigin(session, subjectOfText(text))))
    await declare(session, reader, MEMORY, text);
}
