/** The form of `definePolicy` in which tools say what they do. */

import { fieldsOf } from "../../lib/option-rules.js";
import type { AgentDefinition, PolicyDefinition, ToolFacts, Writer } from "./definition.js";
import type { FactSheet } from "./fact-sheet.js";
import { invalid, memberPath } from "./validate.js";

export const isDescribed = <Tool extends string>(
  definition: AgentDefinition<Tool> | PolicyDefinition<Tool>,
): definition is AgentDefinition<Tool> =>
  Object.values(fieldsOf(fieldsOf(definition).tools)).some((tool) => fieldsOf(tool).does !== undefined);

const EFFECTS = { read: "Reads", act: "Acts", destroy: "Destroys" } as const;

/** The kinds of authority that mean nothing without the coding policy. */
export const CODING_KINDS = ["shell", "virtual-path", "glob", "repository-owner"];

function stateWriter(sheet: FactSheet, tool: string, writer: Writer): void {
  if (writer === "app") {
    sheet.state("TrustedSource", tool);
  } else if ("app" in writer) {
    for (const [path, kind] of Object.entries(writer.app)) sheet.state("AppField", tool, path, kind);
    for (const path of writer.searchedBy ?? []) sheet.state("SearchArgument", tool, path);
  } else if ("field" in writer) {
    for (const wrote of writer.only ?? [""])
      sheet.state("AuthorField", tool, writer.records ?? "", writer.field, wrote);
  } else {
    sheet.state("AuthorArgument", tool, writer.argument);
  }
}

export function stateFacts(sheet: FactSheet, tool: string, facts: ToolFacts): void {
  const { does, authority, writtenBy = [], trustNamed = [], requestWords = [] } = facts;
  const at = memberPath("definition.tools", tool);
  const writers = [writtenBy].flat();
  if (does !== "read" && authority === undefined)
    invalid(
      `${at}.authority`,
      "must name the arguments that say whom or what it affects, or be {} if none does.",
    );
  const hasAuthors = writers.some((writer) => writer !== "app" && !("app" in writer));
  if (hasAuthors && writers.includes("app"))
    invalid(`${at}.writtenBy`, 'cannot list others beside "app", which means that the app wrote all of it.');
  if (trustNamed.length > 0 && !hasAuthors)
    invalid(`${at}.trustNamed`, "has no effect unless writtenBy gives a field or an argument.");
  sheet.state(EFFECTS[does], tool);
  for (const [path, kind] of Object.entries(authority ?? {})) sheet.state("Authority", tool, path, kind);
  if (Object.values(authority ?? {}).some((kind) => CODING_KINDS.includes(kind))) sheet.include("coding");
  for (const word of requestWords) sheet.state("RequestWord", tool, word);
  for (const writer of writers) stateWriter(sheet, tool, writer);
  for (const kind of trustNamed) sheet.state("TrustNamed", tool, kind);
}
