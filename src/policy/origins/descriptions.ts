/** What the facts of `forebear/descriptions.dl` say about the tools, in the form that tracing reads. */

import { PATTERN, type Pattern, withoutOptionalMark } from "../functors/json-path.js";

/** The relations that describe tools, with their numbers of columns. */
export const DESCRIPTIONS = {
  Reads: 1,
  Acts: 1,
  Destroys: 1,
  Authority: 3,
  RequestWord: 2,
  TrustedSource: 1,
  AppField: 3,
  SearchArgument: 2,
  AuthorField: 4,
  AuthorArgument: 2,
  TrustNamed: 2,
  OwnDomain: 1,
  OwnFolder: 1,
  ApproverNeedsRole: 2,
  ApproverNotRequester: 1,
} as const;

export type DescriptionName = keyof typeof DESCRIPTIONS;

export interface AuthorityArgument {
  path: string;
  pattern: Pattern;
  kind: string;
  isOptional: boolean;
}

export class ToolDescription {
  does: "read" | "act" | "destroy" | undefined;
  readonly authority: AuthorityArgument[] = [];
  readonly requestWords: string[] = [];
  /** Not everyone may approve its calls, so an approval given for another tool must not count. */
  restrictsApprovers = false;
  /** The app wrote all of its answer. */
  isTrusted = false;
  readonly appFields: { pattern: Pattern; kind: string }[] = [];
  readonly searchArguments: Pattern[] = [];
  readonly authorFields: { records: Pattern; author: Pattern; wrote: Pattern }[] = [];
  authorArgument: { path: string; pattern: Pattern } | undefined;
  /** The kinds of value that an author of its answer vouches for, if the user named them. */
  readonly namedKinds = new Set<string>();
}

const UNDESCRIBED = new ToolDescription();

export class Descriptions {
  readonly ownDomains: readonly string[];
  readonly ownFolders: readonly string[];
  readonly #tools = new Map<string, ToolDescription>();

  /** Throws if a path is malformed. */
  constructor(rowsOf: (name: DescriptionName) => readonly (readonly string[])[]) {
    const each = (
      name: DescriptionName,
      add: (tool: ToolDescription, ...rest: string[]) => unknown,
    ): void => {
      for (const [tool = "", ...rest] of rowsOf(name)) {
        if (!this.#tools.has(tool)) this.#tools.set(tool, new ToolDescription());
        add(this.#tools.get(tool)!, ...rest);
      }
    };
    const parse = (path: string): Pattern => PATTERN.parse(path);
    // Of two facts about one tool, the graver counts.
    each("Reads", (tool) => (tool.does = "read"));
    each("Acts", (tool) => (tool.does = "act"));
    each("Destroys", (tool) => (tool.does = "destroy"));
    each("Authority", (tool, written, kind) => {
      const path = withoutOptionalMark(written);
      tool.authority.push({ path, pattern: parse(path), kind, isOptional: path !== written });
    });
    each("RequestWord", (tool, word) => tool.requestWords.push(word.toLowerCase()));
    each("ApproverNeedsRole", (tool) => (tool.restrictsApprovers = true));
    each("ApproverNotRequester", (tool) => (tool.restrictsApprovers = true));
    each("TrustedSource", (tool) => (tool.isTrusted = true));
    each("AppField", (tool, path, kind) => tool.appFields.push({ pattern: parse(path), kind }));
    each("SearchArgument", (tool, path) => tool.searchArguments.push(parse(path)));
    each("AuthorField", (tool, records, author, wrote) =>
      tool.authorFields.push({ records: parse(records), author: parse(author), wrote: parse(wrote) }),
    );
    each("AuthorArgument", (tool, path) => (tool.authorArgument = { path, pattern: parse(path) }));
    each("TrustNamed", (tool, kind) => tool.namedKinds.add(kind));
    this.ownDomains = rowsOf("OwnDomain").flat();
    this.ownFolders = rowsOf("OwnFolder").flat();
  }

  of(tool: string | undefined): ToolDescription {
    return (tool !== undefined && this.#tools.get(tool)) || UNDESCRIBED;
  }
}
