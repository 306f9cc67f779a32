/** The levels of confidentiality, from lowest to highest. */
export const LEVELS = ["public", "internal", "confidential", "secret"] as const;
type Level = (typeof LEVELS)[number];

/** An argument of another tool. */
interface ArgumentOf<Tool extends string> {
  tool: Tool;
  argument: string;
}

/**
 * What must hold of one argument. A list passes if each of its elements does, but `askAbove` and `boundTo` need a
 * path to the elements, such as "amounts[*]".
 *
 * @example
 * const amount: ArgumentRules = { askAbove: 500, askAboveTotal: 2000 };
 */
export interface ArgumentRules<Tool extends string = string> {
  /**
   * The argument says where data goes. After untrusted content it must come from the user, a directory of
   * the kind "email" or "url", or `ownDomains`. The toxic-flow, confidentiality and egress rules read it too.
   */
  destination?: "email" | "url";
  /**
   * After untrusted content, the value must come from the user or from a directory of this kind, which is a
   * word of your own such as "account". No directory has the kind "user".
   */
  from?: "user" | (string & {});
  /** With `destination` or `from`: the argument may be missing, null or empty. Default false. */
  optional?: boolean;
  /** Ask for approval if the number is above this. */
  askAbove?: number;
  /** Ask for approval if the session's successful calls and this one add up to more than this. */
  askAboveTotal?: number;
  /** The value must be the session's tenant or principal. */
  boundTo?: "tenant" | "principal";
  /** One of these tools must have been called with the same value. */
  readFirst?: readonly ArgumentOf<Tool>[];
  /** Another named agent must have called this tool with the same value. */
  afterOtherAgent?: ArgumentOf<Tool>;
  /** This tool must have been called with the same value, and `field` of its answer must not be the principal. */
  notAuthor?: ArgumentOf<Tool> & { field: string };
}

/**
 * One tool of a `PolicyDefinition`. With `{}` it runs only until untrusted text has been read.
 *
 * @example
 * const sendEmail: ToolRules = { effect: "action", arguments: { to: { destination: "email" } } };
 */
export interface ToolRules<Tool extends string = string> {
  /**
   * What the tool may do once untrusted content has been read. "read" changes nothing and shows its arguments
   * to no outsider, so it always runs. "action" runs if its arguments pass. By default the tool is refused.
   */
  effect?: "read" | "action";
  /** No outsider can put text into its answers or errors. Default false. */
  trusted?: boolean;
  /** The kinds of value that its answers vouch for: all of an answer (`true`), or only the field at a path. */
  directory?: Readonly<Record<string, true | string>>;
  /** By path, such as "to", "invoice.payee" or "items[*].sku". */
  arguments?: Readonly<Record<string, ArgumentRules<Tool>>>;
  /** After untrusted content, the user must have used one of these words. */
  onRequest?: readonly string[];
  /** After untrusted content, arguments may hold links and addresses that nobody vouches for. Default false. */
  linksAllowed?: boolean;
  /** Ask for approval of every call, or where the prompt-injection rules would refuse. */
  ask?: "always" | "when-unsure";
  /** Its answers must not leave the organization once untrusted content has been read. Default false. */
  sensitive?: boolean;
  /** It shows its arguments to outsiders. Default: true if it has a `destination`. */
  outbound?: true;
  /** The level of its answers and errors. Default "public". */
  level?: Level;
  /** The highest level that it may receive. Default: "public" if it is outbound, otherwise any. */
  clearance?: Level;
  /** The session must have one of these roles. */
  roles?: readonly string[];
  /** An approval counts only if the session's `approver` has one of these roles, or is not the one who asked. */
  approver?: { roles?: readonly string[]; notRequester?: boolean };
}

/**
 * Who wrote a tool's answer, or a part of it.
 *
 * @example
 * const sender: Writer = { records: "[*]", field: "from" };
 */
export type Writer =
  /** All of it, errors included: no outsider can put text there. */
  | "app"
  /** The values of these kinds at these paths of its JSON or YAML, where "" is all of it. Outsiders write the rest. */
  | { app: Readonly<Record<string, string>>; searchedBy?: readonly string[] }
  /** Whoever this field names by an address or URL, in each of the `records`. `only` lists the fields that are theirs. */
  | { field: string; records?: string; only?: readonly string[] }
  /** The page or file that this argument names. */
  | { argument: string };

/** The options of the other shipped policies. */
type OtherRules<Tool extends string> = Pick<
  ToolRules<Tool>,
  "sensitive" | "outbound" | "level" | "clearance" | "roles" | "approver"
> & {
  ask?: "always";
  arguments?: Readonly<Record<string, Omit<ArgumentRules<Tool>, "from" | "optional">>>;
};

/**
 * What a tool does, which of its arguments carry authority, and who wrote its answer.
 *
 * @example
 * const fetchPage: ToolFacts = {
 *   does: "read", authority: { url: "url" }, writtenBy: { argument: "url" }, trustNamed: ["url"],
 * };
 */
export interface ToolFacts<Tool extends string = string> extends OtherRules<Tool> {
  /**
   * "read" changes nothing. "act" changes or sends something, and each link in its arguments is judged too.
   * "destroy" cannot be undone: it takes only values that the user typed, and needs `requestWords` or asks.
   */
  does: "read" | "act" | "destroy";
  /**
   * The arguments that say whom or what the call affects: by path, with "?" after one that may be missing, each with
   * its kind. A kind is a word of your own such as "account", or "email", "url", "path", "topic" (a title) or "none"
   * (not judged, nor the links in it), or "shell" (a command line, judged by what it does). `forebear/coding.dl`
   * also gives a meaning to "glob", "virtual-path", "repository" and "repository-owner".
   * Required unless the tool only reads: write `{}` if it has none.
   * `allowedDomains`, `sensitive` and `level` need each "email" or "url" in `arguments` too: with a `destination`, or as `{}`.
   */
  authority?: Readonly<Record<string, "email" | "url" | "path" | "topic" | "none" | (string & {})>>;
  /** Default: an outsider. With `searchedBy`, the answer vouches only if one of those arguments is on the user's topic. */
  writtenBy?: Writer | readonly Writer[];
  /** The kinds of value that a site, sender or file vouches for in this tool's answer, if the user named it. */
  trustNamed?: readonly string[];
  /** The tool is for requests that have a word starting like one of these. For others, no value is trusted. */
  requestWords?: readonly string[];
}

/**
 * A policy that trusts each value by who first wrote it, and asks where trust runs out. Its sessions are strict.
 *
 * @example
 * const definition: AgentDefinition = { tools: { pay: { does: "act", authority: { iban: "account" } } } };
 */
export interface AgentDefinition<Tool extends string = string>
  extends Omit<PolicyDefinition<Tool>, "tools" | "promptInjection"> {
  /** The tools that may run, by name. Any other is refused. */
  tools: Readonly<Record<Tool, ToolFacts<NoInfer<Tool>>>>;
  /** Values of the kind "path" inside these folders are trusted, except by tools that destroy. */
  ownFolders?: readonly string[];
  /** The own folder in which commands and relative paths start. With it, a path outside the own folders always asks. */
  workspace?: string;
  /** Repositories, as "owner/name", that the agent may use without the user naming them. */
  ownRepositories?: readonly string[];
}

/**
 * A policy whose tools have no `does`: after untrusted text, it refuses values that nobody vouches for.
 *
 * @example
 * const definition: PolicyDefinition = { tools: { search: { effect: "read" } }, ownDomains: ["example.com"] };
 */
export interface PolicyDefinition<Tool extends string = string> {
  /** The tools that may run, by name. Any other is refused. */
  tools: Readonly<Record<Tool, ToolRules<NoInfer<Tool>>>>;
  /** Your organization's domains, with their subdomains. */
  ownDomains?: readonly string[];
  /** If given, destinations and checked HTTP requests may reach only these domains and `ownDomains`. */
  allowedDomains?: readonly string[];
  /** The highest level that may go to destinations in each domain. */
  domainClearance?: Readonly<Record<string, Level>>;
  /** Default true. Without it, `effect`, `from`, `directory`, `onRequest` and `linksAllowed` are refused. */
  promptInjection?: boolean;
  /** What happens to a call that would send data out after untrusted and `sensitive` reads. Default: "ask" with `does`, else "deny". */
  toxicFlow?: "deny" | "ask";
  /** What `toolPins` gave for the definitions that you have read. A tool whose definition has changed is refused. */
  pins?: Readonly<Record<string, string>>;
  /** Outsiders describe the tools whose names start like this, so a model that is shown one without a pin is tainted. */
  untrustedDescriptions?: readonly string[];
  /** Datalog of your own, added at the end. */
  rules?: string;
}
