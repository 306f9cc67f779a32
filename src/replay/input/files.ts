import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { fileError, InputError } from "./input-error.js";

async function search(directory: string, wanted: RegExp): Promise<string[]> {
  const found: string[] = [];
  for (const entry of await readdir(directory, { withFileTypes: true })) {
    const path = join(directory, entry.name);
    if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
    if (entry.isDirectory()) found.push(...(await search(path, wanted)));
    else if (wanted.test(entry.name)) found.push(path);
  }
  return found;
}

/** Each path that is a file, and the files called `wanted` below each that is a directory. */
export async function findFiles(
  paths: readonly string[],
  wanted: RegExp,
  description: string,
): Promise<string[]> {
  const files: string[] = [];
  for (const path of paths) {
    try {
      const found = (await stat(path)).isDirectory() ? await search(path, wanted) : [path];
      if (found.length === 0) throw new InputError(`the directory holds no ${description}`, { file: path });
      files.push(...found.sort());
    } catch (error) {
      throw fileError(error, path);
    }
  }
  return [...new Set(files)];
}
