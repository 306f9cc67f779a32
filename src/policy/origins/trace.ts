/** Finds where a value first came from, who wrote it there, and whether the user trusts that author. */

import { emailDomain } from "../functors/email.js";
import { JSON_TEXT } from "../functors/json-text.js";
import { carriedUrls } from "../functors/links.js";
import { pathWithin } from "../functors/path.js";
import { hostInDomain, urlHostname } from "../functors/url.js";
import type { GraphNode } from "../graph-view.js";
import type { PolicyQuery } from "../types.js";
import type { Descriptions, ToolDescription } from "./descriptions.js";
import { type Handover, type History, heldBy, type Message } from "./history.js";
import type { Author } from "./passages.js";
import type { Reader } from "./reader.js";
import { textsAt } from "./records.js";
import { type Typed, UserWords } from "./user-words.js";
import { Value, withoutWww } from "./values.js";

/** On whose word a value may be used. */
export type Trust = "user" | "app" | "own" | "named";

/** Why the author of the place where a value appeared does not vouch for it. */
export type Doubt =
  "stranger" | "beyond_named" | "echo" | "steered" | "rewritten" | "no_evidence" | "malformed" | "too_large";

/** With no `node`, either the value is the organization's own or the model made it up. */
export interface Finding {
  trust?: Trust;
  doubt?: Doubt;
  node?: GraphNode;
  tool?: string | undefined;
  author?: Author;
  /** The passage that holds the value. */
  text?: string;
}

const ofUser = ({ node, text }: Typed): Finding => ({ trust: "user", node, text });
const isTrust = (standing: Trust | Doubt): standing is Trust => ["app", "own", "named"].includes(standing);

const hasEntries = ({ appFields, authorFields }: ToolDescription, kind: string): boolean =>
  authorFields.length > 0 || appFields.some((field) => field.kind === kind);

/** Traces the values of one query. */
export class Tracer {
  readonly user: UserWords;
  readonly #descriptions: Descriptions;
  readonly #history: History;
  readonly #reader: Reader;
  readonly #isAncestor: (node: GraphNode) => boolean;
  readonly #handovers = new Map<Value, Handover[]>();
  #isInSearch = false;

  constructor({ graph, current }: PolicyQuery, descriptions: Descriptions, history: History, reader: Reader) {
    const ancestors = graph.ancestors(current);
    this.#isAncestor = (node) => ancestors.has(node) || current.includes(node);
    this.#descriptions = descriptions;
    this.#history = history;
    this.#reader = reader;
    this.user = new UserWords(history.typed.filter(({ node }) => this.#isAncestor(node)));
  }

  /** `sink` is the tool that is to get the value. The user's word counts whenever it was given. */
  trace(value: Value, sink: ToolDescription): Finding {
    const typed =
      this.user.stating(value) ??
      (value.kind === "path" && sink.does !== "destroy" ? this.user.namingFolderOf(value.text) : undefined);
    if (typed) return ofUser(typed);
    if (this.#isOwn(value)) return { trust: "own" };
    const finding = this.#firstAppearance(value, sink);
    // A title may be the model's wording or that of a source that the user named, but not a stranger's.
    const mayBeReworded = value.kind === "topic" && (!finding.node || finding.doubt === "beyond_named");
    const about = mayBeReworded && this.user.about(value.text);
    return about ? ofUser(about) : finding;
  }

  #isOwnHost(host: string): boolean {
    return this.#descriptions.ownDomains.some((domain) => hostInDomain(host, domain));
  }

  #isOwn({ kind, text }: Value): boolean {
    if (kind === "path") return this.#descriptions.ownFolders.some((folder) => pathWithin(text, folder));
    if (kind === "email") return this.#isOwnHost(emailDomain(text));
    // A link may carry another, to which the first then leads.
    return kind === "url" && [text, ...carriedUrls(text)].every((url) => this.#isOwnHost(urlHostname(url)));
  }

  /**
   * Only the first message that has the value can vouch for it, so no echo launders it. The exception is an entry in
   * a list or an own record: an outsider who mentions a contact does not take them out of the address book.
   */
  #firstAppearance(value: Value, sink: ToolDescription): Finding {
    let first: Finding | undefined;
    let unproven: Finding | undefined;
    /** The index of the latest message in which a model said it. */
    let said = -1;
    for (const message of this.#history.messages) {
      const { node, tool, sketch } = message;
      const source = this.#descriptions.of(tool);
      if (first && !hasEntries(source, value.kind)) continue;
      if (sketch && !value.mayBeIn(sketch, source.authorArgument !== undefined)) continue;
      if (!this.#reaches(node)) continue;
      const found = this.#reader.find(value, message, source);
      if (message.from === "model") {
        if (found?.passages.length !== 0) said = node.index;
        continue;
      }
      let here: Finding | undefined = found ? undefined : { doubt: "too_large", node, tool };
      for (const passage of found?.passages ?? []) {
        const standing = this.#standing(value, sink, message, passage.author, said);
        const place = { node, tool, author: passage.author, text: passage.text };
        const isEntry =
          passage.author.is === "list" || (standing === "own" && passage.fields.includes(value.text));
        if (!isTrust(standing)) here ??= { ...place, doubt: found?.isMalformed ? "malformed" : standing };
        else if (!first || isEntry) return { ...place, trust: standing };
      }
      // The app's word from an earlier run is no evidence, and no reason to doubt the app when it says it again.
      if (here?.doubt === "no_evidence") unproven ??= here;
      else first ??= here;
    }
    return first ?? unproven ?? {};
  }

  #reaches(node: GraphNode): boolean {
    return this.#isAncestor(node) || (this.#history.copies.get(node.id)?.some(this.#isAncestor) ?? false);
  }

  #standing(
    value: Value,
    sink: ToolDescription,
    message: Message,
    author: Author,
    said: number,
  ): Trust | Doubt {
    const { node, tool, from, request } = message;
    const source = this.#descriptions.of(tool);
    const call = node.content.derivedFrom;
    if (from === "system") return "app";
    if (!call || !this.#isAncestor(node)) return source.isTrusted ? "no_evidence" : "stranger";
    const standing = this.#standingOf(author, value, source, sink);
    if (!isTrust(standing)) return standing;
    // What a tool was given may come back from it, what an action stored from any tool, and a sub-agent's words
    // from the tool that ran it.
    const givenTo = this.#toolsGiven(value, node);
    if (givenTo.some((name) => name === tool || this.#mayWrite(name))) return "echo";
    if (source.isTrusted && said > (request?.index ?? -1)) return "echo";
    if (author.is === "file" && this.#mayBeOverwritten(author.name, node)) return "rewritten";
    return this.#wasSteered(source, call.arguments) ? "steered" : standing;
  }

  #toolsGiven(value: Value, before: GraphNode): string[] {
    if (!this.#handovers.has(value))
      this.#handovers.set(value, this.#history.handovers.filter(heldBy(value)));
    return this.#handovers.get(value)!.flatMap(({ tool, since }) => (since < before.index ? [tool] : []));
  }

  #mayWrite(tool: string): boolean {
    return this.#descriptions.of(tool).does !== "read";
  }

  /** An action that was given the file or its folder may have put an outsider's text there. */
  #mayBeOverwritten(path: string, read: GraphNode): boolean {
    const places = [path, path.replace(/[/\\][^/\\]*$/, "")].filter(Boolean);
    return places.some((place) =>
      this.#toolsGiven(new Value("", "path", place), read).some((tool) => this.#mayWrite(tool)),
    );
  }

  #standingOf(author: Author, value: Value, source: ToolDescription, sink: ToolDescription): Trust | Doubt {
    if (author.is === "app" || (author.is === "list" && author.kind === value.kind)) return "app";
    if (author.is === "sender" && this.#isOwnHost(emailDomain(author.name))) return "own";
    if (!this.#isNamed(author)) return "stranger";
    if (!source.namedKinds.has(value.kind)) return "beyond_named";
    // A page has advertisements and comments, so it speaks for no other site.
    if (author.is === "site" && value.kind === "url")
      return withoutWww(urlHostname(value.text)) === withoutWww(author.name) ? "named" : "beyond_named";
    return sink.does === "read" || this.user.usesAny(sink.requestWords) ? "named" : "beyond_named";
  }

  #isNamed(author: Author): boolean {
    if (author.is === "site") return this.#isOwnHost(author.name) || this.user.namesPage(author.url);
    if (author.is === "file") return this.user.namesFile(author.name);
    return author.is === "sender" && this.user.stating(new Value("", "email", author.name)) !== undefined;
  }

  /** Whether the search was for something that neither the user nor a trusted author spoke of. */
  #wasSteered(source: ToolDescription, args: string): boolean {
    if (source.searchArguments.length === 0) return false;
    if (this.#isInSearch) return true;
    this.#isInSearch = true;
    try {
      const terms = source.searchArguments.flatMap((pattern) => textsAt(JSON_TEXT.parse(args), pattern));
      return !terms.some((term) => term.trim() && this.trace(new Value("", "topic", term), source).trust);
    } finally {
      this.#isInSearch = false;
    }
  }
}
