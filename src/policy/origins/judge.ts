/** Judges each value of a call that carries authority. The result is `Origin` to rules and `origins` to the app. */

import { hash } from "node:crypto";
import type { GraphView } from "../graph-view.js";
import { type Action, CALL_FACTS, type Origin, type PolicyQuery } from "../types.js";
import type { Descriptions, ToolDescription } from "./descriptions.js";
import { History } from "./history.js";
import { Reader } from "./reader.js";
import { type Finding, Tracer } from "./trace.js";
import { usesAny } from "./user-words.js";
import { type Value, valuesOf, wholeCall } from "./values.js";
import { subjectOf, whereFrom } from "./wording.js";

type Call = Action & { kind: "tool" };

/** A yes to opening a link is no yes to sending data there, nor a yes to writing a file one to deleting it. */
function useOf(name: string, { does, requestWords, restrictsApprovers }: ToolDescription): string[] {
  return does === "destroy" || requestWords.length > 0 || restrictsApprovers
    ? ["tool", name]
    : [does ?? "act"];
}

function traceSafely(tracer: Tracer, value: Value, tool: ToolDescription): Finding | undefined {
  try {
    return value.kind === "call" ? undefined : tracer.trace(value, tool);
  } catch {
    // The scanners refuse what they cannot read in bounded time. That must not end the session.
    return undefined;
  }
}

/** Why a value may not be used although its author is trusted. */
function objection(
  name: string,
  tool: ToolDescription,
  isRequested: boolean,
  { trust, text = "" }: Finding,
): string {
  // A colleague's message may make the request as well as give the value.
  if (!isRequested && !(trust === "own" && usesAny(text, tool.requestWords)))
    return `the user did not ask for ${name}`;
  return tool.does === "destroy" && trust !== "user" ? `${name} takes only the user's own word` : "";
}

function untraced({ kind, path }: Value, name: string, isRequested: boolean): string {
  if (kind === "call" && path !== "") return "is missing or empty";
  return isRequested ? "is too large to analyse" : `is one of ${name}, which the user did not ask for`;
}

function judgeCall({ name, args, facts = [] }: Call, tool: ToolDescription, tracer: () => Tracer): Origin[] {
  const needsRequest = tool.does === "destroy" || tool.requestWords.length > 0;
  const isRequested = !needsRequest || tracer().user.usesAny(tool.requestWords);
  const values = valuesOf(tool, args);
  if (values.length === 0 && !isRequested) values.push(wholeCall(args));
  return values.map((value) => {
    const { path, kind, text } = value;
    const key = hash("sha256", JSON.stringify([useOf(name, tool), kind, value.normal])).slice(0, 32);
    const wasAnswered = (answer: string): boolean => facts.some(([rel, a]) => rel === answer && a === key);
    const finding = traceSafely(tracer(), value, tool);
    const but = finding?.trust ? objection(name, tool, isRequested, finding) : "";
    let trust: Origin["trust"] = (!but && finding?.trust) || "none";
    let says = finding ? whereFrom(finding) + (but && `, but ${but}`) : untraced(value, name, isRequested);
    if (trust === "none" && wasAnswered(CALL_FACTS.rejected)) {
      [trust, says] = ["rejected", "has a value that was rejected earlier"];
    } else if (trust === "none" && wasAnswered(CALL_FACTS.approved)) {
      [trust, says] = ["approved", "has a value that was approved earlier"];
    }
    const isLink = kind === "url" && !tool.authority.some((each) => each.path === path && each.kind === kind);
    const author = finding?.trust === "user" ? "user" : finding?.author?.name;
    return {
      path,
      value: text,
      kind,
      ...(finding?.node && { node: finding.node.id }),
      ...(finding?.tool !== undefined && { tool: finding.tool }),
      ...(author !== undefined && { author }),
      trusted: trust !== "none" && trust !== "rejected",
      trust,
      ...(finding?.text !== undefined && { excerpt: value.excerptOf(finding.text) }),
      reason: `${subjectOf(value, isLink)} ${says}`,
      key,
    };
  });
}

/** What is known of each graph holds for any policy, so it is shared, and lives as long as the graph. */
const sessions = new WeakMap<GraphView, { history: History; reader: Reader }>();

/** The origins of each action's values. Every check indexes the messages that are new since the last. */
export function judgeOrigins(query: PolicyQuery, descriptions: Descriptions): Origin[][] {
  if (!sessions.has(query.graph)) sessions.set(query.graph, { history: new History(), reader: new Reader() });
  const { history, reader } = sessions.get(query.graph)!;
  history.catchUp(query.graph);
  reader.startCheck();
  let tracer: Tracer | undefined;
  const lazily = (): Tracer => (tracer ??= new Tracer(query, descriptions, history, reader));
  return query.actions.map((action) =>
    action.kind === "tool" ? judgeCall(action, descriptions.of(action.name), lazily) : [],
  );
}
