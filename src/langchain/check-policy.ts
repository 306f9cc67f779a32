import { checkOptions, invalidOption, isName, listOf } from "../lib/option-rules.js";
import { loadPolicy } from "../policy/compile.js";
import type { Policy } from "../policy/types.js";
import { mismatchError, mismatches } from "../toolset/check.js";
import { listTools } from "../toolset/list.js";
import { schemaAsJson } from "./adapter.js";

/**
 * Holds a policy against the tools that it is to guard. Call it at start-up. It throws a `PolicyError` whose
 * `diagnostics` list each tool that does not exist (`unknown_tool`), each argument path that its tool's schema lacks
 * (`unknown_argument`), and each tool that the policy does not name (`missing_tool`).
 *
 * `tools` is an agent, or a list of agents, tools, their JSON descriptions and bare names, such as the sources given
 * to `untrusted`. `ignore` takes those codes, and names of tools.
 *
 * @example
 * await checkPolicy(policy, [readInbox, sendEmail]);
 * await checkPolicy("all-agents.dl", agent, { ignore: ["unknown_tool"] });
 */
export async function checkPolicy(
  policy: string | URL | Policy,
  tools: object,
  options: { ignore?: readonly string[] } = {},
): Promise<void> {
  checkOptions("checkPolicy", options, { ignore: [listOf(isName), "a list of codes and names of tools"] });
  const listed = listTools(tools, schemaAsJson);
  if (listed.length === 0) throw invalidOption("checkPolicy", "the second argument holds no tool");
  const compiled = typeof policy === "string" || policy instanceof URL ? await loadPolicy(policy) : policy;
  const diagnostics = mismatches(compiled, listed, options.ignore);
  if (diagnostics.length > 0) throw mismatchError(diagnostics);
}
