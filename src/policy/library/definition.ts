/** The levels of confidentiality, from lowest to highest. */
export const LEVELS = ["public", "internal", "confidential", "secret"] as const;
type Level = (typeof LEVELS)[number];

/** An argument of another tool. */
interface ArgumentOf<Tool extends string> {
  tool: Tool;
  argument: string;
}

/** What must hold of one argument. A list passes if each of its elements does. */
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
}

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
  /** What happens to a call that would send data out after untrusted and `sensitive` reads. Default "deny". */
  toxicFlow?: "deny" | "ask";
  /** Datalog of your own, added at the end. */
  rules?: string;
}
