import { mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { makeRepository, pack, run } from "./install.js";

declare module "vitest" {
  interface ProvidedContext {
    packed: { work: string; gitUrl: string; tarball: string; files: string[] };
  }
}

/** Packs the checkout once for all test files. `work` is a folder for them. */
export async function setup(project: TestProject) {
  const work = realpathSync(mkdtempSync(join(tmpdir(), "forebear-packaging-")));
  const repository = join(work, "repository");
  const gitUrl = await makeRepository(repository);
  project.provide("packed", { work, gitUrl, ...(await pack(repository)) });
  // Node 20 takes minutes to remove this many files.
  return async () => void (await run(tmpdir(), "rm", "-rf", work));
}
