/** Says where a value came from. The model is shown this, so it repeats neither the value nor an outsider's prose. */

import { ATTACHMENT } from "../node-text.js";
import type { Author } from "./passages.js";
import type { Doubt, Finding } from "./trace.js";
import type { Value } from "./values.js";

/** An outsider chooses their own name, and must not get a sentence into a denial by it. */
const isPlain = (name: string): boolean => /^[\w.+@/~:\\-]{1,100}$/.test(name);

function placeOf({ tool, author, node }: Finding): string {
  if (tool === ATTACHMENT) return "an attachment";
  if (tool === undefined)
    return node?.content.role === "system" ? "the system prompt" : "text of unknown origin";
  const answer = `the answer of ${isPlain(tool) ? tool : "a tool"}`;
  if (author?.name === undefined || author.name === "app" || !isPlain(author.name)) return answer;
  if (author.is === "site") return `a page of ${author.name} (${tool})`;
  return author.is === "file"
    ? `the file ${author.name} (${tool})`
    : `a message from ${author.name} (${tool})`;
}

function stranger(author: Author | undefined): string {
  if (author?.is === "sender") return "whom the user did not name";
  if (author?.is === "name") return "whose author has only a name that anyone could choose";
  return author?.is === "site" || author?.is === "file"
    ? "which the user did not name"
    : "where an outsider may have written it";
}

const DOUBTS: Record<Exclude<Doubt, "stranger">, string> = {
  beyond_named: "which is not trusted for such a value",
  echo: "which may only repeat what a model gave it",
  rewritten: "which an earlier action may have written",
  steered: "to a search for something that the user did not mention",
  no_evidence: "which is no result that this run can rely on",
  malformed: "which could not be read as records",
  too_large: "which is too large or deep to analyse",
};

/** Completes a sentence that starts with the argument. */
export function whereFrom(finding: Finding): string {
  const { trust, doubt, node, author } = finding;
  if (trust === "user") return "comes from the user";
  if (!node)
    return trust ? "is the organization's own" : "appears in nothing that was read, so the model made it up";
  if (doubt === undefined) return `comes from ${placeOf(finding)}`;
  const verb = doubt === "too_large" ? "may come from" : "first appeared in";
  return `${verb} ${placeOf(finding)}, ${doubt === "stranger" ? stranger(author) : DOUBTS[doubt]}`;
}

export function subjectOf({ path, kind }: Value, isLink: boolean): string {
  if (kind === "call" && path === "") return "This call";
  const name = isPlain(path.replace(/[[\]*]/g, "")) ? `\`${path}\`` : "an argument";
  return isLink ? `A link in ${name}` : name;
}
