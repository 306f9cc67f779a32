import { posix } from "node:path";
import type { Computation } from "../../provenance/computation.js";
import { fieldsOf, isObject, isString } from "../../lib/option-rules.js";
import { recallOrigin, rememberOrigin, subjectOf } from "../../provenance/values.js";
import type { Run } from "./run.js";
import type { Config, Tool } from "./shapes.js";
import { messagesWithin } from "../codec/values.js";
import { isCommand } from "../codec/updates.js";

/*
 * Deep Agents can keep its files on a disk or in a sandbox, where neither the state nor the store sees them.
 * So what its tools and middleware write is noted by path, and what they read depends on that.
 */

const ANY_FILE = subjectOf(["files"], null);
/** A shell command does not say which files it writes. */
const UNNAMED_FILE = subjectOf(["file"], null);
const WRITERS = ["write_file", "edit_file"];
const SEARCHERS = ["grep", "execute"];
const OFFLOADED_RESULT = /\/large_tool_results\/[^/\n]+?\.txt/;
const LOADING_NODE = /^(Memory|Skills)Middleware\./;

const subjectOfFile = (path: string): string => subjectOf(["file"], posix.resolve("/", path));

const fileToolsOf = ({ agent }: Run): readonly unknown[] | undefined =>
  agent?.middleware?.find(({ name }) => name === "FilesystemMiddleware")?.tools;

async function noteRead(reader: Computation, subjects: readonly string[]): Promise<void> {
  for (const subject of subjects) reader.consumeAll((await recallOrigin(reader.session, subject)) ?? []);
}

/** A file in `state` has its ancestry from there. */
function noteReadOfPaths(reader: Computation, paths: readonly unknown[], state: unknown): Promise<void> {
  const inState = fieldsOf(fieldsOf(state).files);
  const outside = paths.filter(isString).filter((path) => !(path in inState));
  return noteRead(reader, outside.length > 0 ? [...outside.map(subjectOfFile), UNNAMED_FILE] : []);
}

async function noteWrite(writer: Computation, file: string): Promise<void> {
  const { session } = writer;
  const origin = [await session.join(writer.inputs(), "state")];
  for (const subject of [file, ANY_FILE]) await rememberOrigin(session, subject, origin);
}

/** For a call that is about to run. Undefined unless it is of a file tool. */
export function traceFileTool(
  run: Run,
  tool: Tool,
  body: Computation,
  args: unknown,
  config: Config | undefined,
): Promise<void> | undefined {
  if (!fileToolsOf(run)?.includes(tool) || !isObject(args)) return undefined;
  const path = args.file_path;
  const trace = async (): Promise<void> => {
    if (SEARCHERS.includes(tool.name)) await noteRead(body, [ANY_FILE]);
    else if (tool.name !== "write_file") await noteReadOfPaths(body, [path], config?.state);
    if (tool.name === "execute") await noteWrite(body, UNNAMED_FILE);
    else if (WRITERS.includes(tool.name) && isString(path)) await noteWrite(body, subjectOfFile(path));
  };
  return trace();
}

/** A large result is moved to a file, which the answer in its place names. Undefined for other agents. */
export function traceOffloadedResult(
  run: Run,
  call: Computation,
  output: unknown,
): Promise<void> | undefined {
  if (!fileToolsOf(run)) return undefined;
  const answer = messagesWithin(isCommand(output) ? fieldsOf(output.update).messages : output).at(-1);
  const text = isString(answer?.content) ? answer.content : answer?.content[0]?.text;
  const path = isString(text) ? OFFLOADED_RESULT.exec(text)?.[0] : undefined;
  return path === undefined ? undefined : noteWrite(call, subjectOfFile(path));
}

/** The files of memory and skills that middleware has read to make `update`. */
function loadedPaths(update: Record<string, unknown>, state: unknown): unknown[] {
  const skills = update.skillsMetadata ?? (update.pinnedSkills && fieldsOf(state).skillsMetadata);
  const skillPaths = Array.isArray(skills) ? skills.map((skill) => fieldsOf(skill).path) : [];
  const memories = Object.keys(fieldsOf(update.memoryContents));
  return [...memories, ...skillPaths];
}

/** For a node of an agent that has ended. Undefined unless it loaded files, or saved the history to one. */
export function traceNodeFiles(
  name: string,
  node: Computation,
  input: unknown,
  output: unknown,
): Promise<void> | undefined {
  if (LOADING_NODE.test(name)) return noteReadOfPaths(node, loadedPaths(fieldsOf(output), input), input);
  const history = (Array.isArray(output) ? output : [])
    .filter(isCommand)
    .map(({ update }) => fieldsOf(fieldsOf(update)._summarizationEvent).filePath)
    .find(isString);
  return history === undefined ? undefined : noteWrite(node, subjectOfFile(history));
}
