import { randomUUID } from "node:crypto";
import { withNotes } from "../policy/node-notes.js";
import { Computation } from "../provenance/computation.js";
import { inScope, type Scope } from "./scope.js";

/**
 * Runs a sub-agent whose findings reach the current tool body only through one released node. `work` returns
 * them as text, and must have checked that they hold no free text. If it throws, nothing is released: the
 * body has read all that `work` read.
 */
export async function runReleased(
  scope: Scope,
  body: Computation,
  work: () => Promise<string>,
): Promise<string> {
  const inner = new Computation(scope.session, body.inputs(), {
    parent: body,
    request: body.request,
    key: body.key,
    tool: body.tool,
  });
  // All that the body's own output will hold is the findings.
  inner.start = body.start;
  try {
    const text = await inScope({ ...scope, computation: inner }, work);
    const content = {
      text,
      role: "agent",
      agent: body.tool,
      metadata: withNotes({ released: true }),
    } as const;
    const findings = await scope.session.add(randomUUID(), content, inner.inputs());
    const others = body.inputs().filter((input) => input !== body.start);
    body.restart([...others, findings]);
    return text;
  } catch (error) {
    body.consumeAll(inner.inputs());
    throw error;
  } finally {
    inner.close();
  }
}
