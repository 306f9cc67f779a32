/** Tells provenance which files the tools and middleware of Deep Agents read and write. */

import { fieldsOf, isObject, isString } from "../../lib/option-rules.js";
import type { Computation } from "../../provenance/computation.js";
import { loadInstructions, readFile, writeFile } from "../../provenance/files.js";
import { textsIn } from "../../provenance/values.js";
import { isCommand, messagesOf } from "../codec/updates.js";
import { messagesWithin } from "../codec/values.js";
import type { Run } from "./run.js";
import type { Config, Tool } from "./shapes.js";

/** Any other of its tools, also one that a later version adds, may read and write any file. */
const FILE_TOOLS: Readonly<Record<string, { reads?: "one" | "any"; writes?: true }>> = {
  ls: { reads: "any" },
  glob: { reads: "any" },
  grep: { reads: "any" },
  read_file: { reads: "one" },
  delete: { reads: "one" },
  write_file: { writes: true },
  edit_file: { reads: "one", writes: true },
};
const OFFLOADED_RESULT = /\/large_tool_results\/[^/\n]+?\.txt/;
/** The fields of a skill's front matter that go into the prompt. */
const SKILL_FIELD = /^(?:description|license|compatibility|allowed-tools):[ \t]*["']?(.*?)["']?\r?$/gm;

const fileToolsOf = ({ agent }: Run): readonly unknown[] | undefined =>
  agent?.middleware?.find(({ name }) => name === "FilesystemMiddleware")?.tools;

/** A file in `state` has its ancestry from there. */
async function readUnlessInState(reader: Computation, path: unknown, state: unknown): Promise<void> {
  if (isString(path) && !Object.hasOwn(fieldsOf(fieldsOf(state).files), path)) await readFile(reader, path);
}

/** For a call that is about to run. */
export async function traceFileTool(
  run: Run,
  tool: Tool,
  body: Computation,
  args: unknown,
  config: Config | undefined,
): Promise<void> {
  if (!fileToolsOf(run)?.includes(tool)) return;
  const { reads, writes } = FILE_TOOLS[tool.name] ?? { reads: "any", writes: true };
  const { file_path: path, content } = fieldsOf(args);
  if (reads === "any") await readFile(body);
  else if (reads) await readUnlessInState(body, path, config?.state);
  const texts = isString(content)
    ? textsIn([content, Array.from(content.matchAll(SKILL_FIELD), ([, text]) => text)])
    : [];
  if (writes) await writeFile(body, reads !== "any" && isString(path) ? path : undefined, texts);
}

/** A large result is moved to a file, which the answer in its place names. */
export async function traceOffloadedResult(run: Run, call: Computation, output: unknown): Promise<void> {
  if (!fileToolsOf(run)) return;
  const answer = messagesWithin(isCommand(output) ? fieldsOf(output.update).messages : output).at(-1);
  const text = isString(answer?.content) ? answer.content : answer?.content[0]?.text;
  const path = isString(text) ? OFFLOADED_RESULT.exec(text)?.[0] : undefined;
  if (path !== undefined) await writeFile(call, path);
}

/** For a node of an agent that has ended: the memory and skills that it loaded, and the messages that it saved. */
export async function traceNodeFiles(node: Computation, input: unknown, output: unknown): Promise<void> {
  for (const item of Array.isArray(output) ? output : []) {
    const path = isCommand(item) && fieldsOf(fieldsOf(item.update)._summarizationEvent).filePath;
    if (isString(path)) await writeFile(node, path);
  }
  if (!isObject(output)) return;
  const evicted = messagesOf(output).at(-1)?.additional_kwargs?.lc_evicted_to;
  if (isString(evicted)) await writeFile(node, evicted);

  const { memoryContents, userMemory, projectMemory, skillsMetadata, pinnedSkills } = output;
  if (!(memoryContents ?? userMemory ?? projectMemory ?? skillsMetadata ?? pinnedSkills)) return;
  const listed = skillsMetadata ?? (pinnedSkills && fieldsOf(input).skillsMetadata);
  const skills = Array.isArray(listed) ? listed.map(fieldsOf) : [];
  for (const path of [...Object.keys(fieldsOf(memoryContents)), ...skills.map((skill) => skill.path)])
    await readUnlessInState(node, path, input);
  // The deprecated memory middleware does not say where it read.
  if (userMemory ?? projectMemory) await readFile(node);
  // A middleware's output repeats the state, with the user's own messages.
  const pinned = messagesOf(output).flatMap(({ content, additional_kwargs: extra }) =>
    extra?.lc_source === "pinned_skill" ? [content] : [],
  );
  const fields = skills.map(({ description, license, compatibility, allowedTools }) => [
    description,
    license,
    compatibility,
    textsIn(allowedTools).join(" "),
  ]);
  for (const text of textsIn([memoryContents, userMemory, projectMemory, fields, pinned]))
    await loadInstructions(node, text);
}
