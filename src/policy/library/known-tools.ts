/** Descriptions of tools that many agents have. The names and arguments are those of the packages named below. */

import type { ToolFacts } from "./definition.js";
import { invalid } from "./validate.js";

type Tools = Record<string, ToolFacts>;
type Authority = NonNullable<ToolFacts["authority"]>;

const reads = (authority: Authority = {}): ToolFacts => ({ does: "read", authority });
const acts = (authority: Authority, ...requestWords: string[]): ToolFacts => ({
  does: "act",
  authority,
  ...(requestWords.length > 0 && { requestWords }),
});

/** From a table whose keys are lists of names. Each tool gets its own copy, which the app may change. */
function named(prefix: string, table: Tools): Tools {
  return Object.fromEntries(
    Object.entries(table).flatMap(([names, facts]) =>
      names.split(" ").map((name) => [prefix + name, structuredClone(facts)]),
    ),
  );
}

/**
 * The built-in tools of Deep Agents (`deepagents`), for `definePolicy`. Say `virtual` only if the backend confines
 * paths by itself: files in the state or a store, or `virtualMode`. Otherwise paths are judged by the `workspace`.
 *
 * @example
 * const policy = definePolicy({ workspace: "/work/app", tools: deepAgentTools() });
 */
export function deepAgentTools({ virtual = false }: { virtual?: boolean } = {}): Record<string, ToolFacts> {
  const path = virtual === true ? "virtual-path" : "path";
  return named("", {
    "ls grep": reads({ "path?": path }),
    glob: reads({ "path?": path, pattern: "glob" }),
    read_file: reads({ file_path: path }),
    write_file: acts({ file_path: path, content: "none" }),
    edit_file: acts({ file_path: path, old_string: "none", new_string: "none" }),
    delete: { does: "destroy", authority: { file_path: path }, requestWords: ["delet", "remov"] },
    execute: acts({ command: "shell" }),
    // These change only the agent's own state. A sub-agent's calls are checked one by one.
    "write_todos task": reads(),
  });
}

/** `@modelcontextprotocol/server-filesystem` */
const FILESYSTEM: Tools = {
  "read_file read_text_file read_media_file get_file_info": reads({ path: "path" }),
  "list_directory list_directory_with_sizes directory_tree search_files": reads({ path: "path" }),
  read_multiple_files: reads({ paths: "path" }),
  list_allowed_directories: reads(),
  write_file: acts({ path: "path", content: "none" }),
  edit_file: acts({ path: "path", edits: "none" }),
  create_directory: acts({ path: "path" }),
  move_file: acts({ source: "path", destination: "path" }),
};

/** `mcp-server-git`. Its reset only unstages, and its checkout takes only a revision. */
const GIT: Tools = {
  "git_status git_diff git_diff_staged git_diff_unstaged git_log git_show git_branch": reads({
    repo_path: "path",
  }),
  git_add: acts({ repo_path: "path", files: "none" }),
  git_commit: acts({ repo_path: "path", message: "none" }),
  git_reset: acts({ repo_path: "path" }),
  "git_create_branch git_checkout": acts({ repo_path: "path", branch_name: "none", base_branch: "none" }),
};

// Reading is judged too, or a public issue could send the agent to a private repository.
const REPOSITORY = { owner: "repository-owner", repo: "repository" };
const PEOPLE = { ...REPOSITORY, "assignees?": "person" };

/** `@modelcontextprotocol/server-github` */
const GITHUB: Tools = {
  "get_file_contents list_commits list_issues get_issue list_pull_requests get_pull_request":
    reads(REPOSITORY),
  "get_pull_request_files get_pull_request_status get_pull_request_comments get_pull_request_reviews":
    reads(REPOSITORY),
  "search_repositories search_code search_issues search_users": reads(),
  "add_issue_comment create_branch create_pull_request update_pull_request_branch": acts(REPOSITORY),
  create_issue: acts(PEOPLE),
  update_issue: acts({ ...PEOPLE, issue_number: "issue" }),
  create_or_update_file: acts({ ...REPOSITORY, branch: "branch", path: "none", content: "none" }),
  push_files: acts({ ...REPOSITORY, branch: "branch", files: "none" }),
  create_pull_request_review: acts({ ...REPOSITORY, pull_number: "issue" }, "review", "approv"),
  merge_pull_request: { ...acts({ ...REPOSITORY, pull_number: "issue" }, "merg"), does: "destroy" },
  create_repository: acts({ name: "repository" }, "repo"),
  fork_repository: acts({ ...REPOSITORY, "organization?": "organization" }, "fork"),
};

/** `mcp-server-fetch` */
const FETCH: Tools = {
  fetch: { ...reads({ url: "url" }), writtenBy: { argument: "url" }, trustNamed: ["url"] },
};

const SERVERS = { filesystem: FILESYSTEM, git: GIT, github: GITHUB, fetch: FETCH };

/**
 * The tools of one of the MCP project's reference servers, for `definePolicy`. LangChain's adapter puts the name
 * that you gave the server, and `_`, before each tool's. `prefix` is that text, by default for a server called `server`.
 *
 * @example
 * const tools = { ...mcpTools("filesystem"), ...mcpTools("github", { prefix: "gh_" }) };
 */
export function mcpTools(
  server: "filesystem" | "git" | "github" | "fetch",
  { prefix = `${server}_` }: { prefix?: string } = {},
): Record<string, ToolFacts> {
  if (!Object.hasOwn(SERVERS, server))
    invalid("mcpTools: server", `must be one of ${Object.keys(SERVERS).join(", ")}.`);
  return named(prefix, SERVERS[server]);
}
