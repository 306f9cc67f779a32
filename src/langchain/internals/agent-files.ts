import { posix } from "node:path";
import type { Computation } from "../../session/computation.js";
import { isObject, isString } from "../../session/option-rules.js";
import { recallOrigin, rememberOrigin } from "../../session/origins.js";
import type { Run } from "./run.js";
import type { Config, Tool } from "./shapes.js";
import { subjectOf } from "./state-values.js";

const ANY_FILE = subjectOf(["files"], null);
const WRITERS = ["write_file", "edit_file"];
const SEARCHERS = ["grep", "execute"];

const isFileTool = ({ agent }: Run, tool: Tool): boolean =>
  agent?.middleware?.some(({ name, tools }) => name === "FilesystemMiddleware" && tools?.includes(tool)) ??
  false;

/**
 * Deep Agents can keep its files on a disk or in a sandbox, where neither the state nor the store sees them.
 * So what its own tools write is noted by path, and what they read depends on that. Undefined for other tools.
 */
export function traceAgentFiles(
  run: Run,
  tool: Tool,
  body: Computation,
  args: unknown,
  config: Config | undefined,
): Promise<void> | undefined {
  if (!isFileTool(run, tool) || !isObject(args)) return undefined;
  const { session } = body;
  const path = isString(args.file_path) ? args.file_path : undefined;
  const inState = isObject(config?.state) && isObject(config.state.files) ? config.state.files : {};
  const file = path === undefined ? undefined : subjectOf(["file"], posix.resolve("/", path));
  const trace = async (): Promise<void> => {
    const isSearch = SEARCHERS.includes(tool.name) && Object.keys(inState).length === 0;
    const read = isSearch
      ? ANY_FILE
      : tool.name === "write_file" || (path ?? "") in inState
        ? undefined
        : file;
    if (read !== undefined) body.consumeAll((await recallOrigin(session, read)) ?? []);
    if (file === undefined || !WRITERS.includes(tool.name)) return;
    const origin = [await session.join(body.inputs(), "state")];
    for (const subject of [file, ANY_FILE]) await rememberOrigin(session, subject, origin);
  };
  return trace();
}
