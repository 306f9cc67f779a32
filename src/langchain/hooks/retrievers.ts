import { declare } from "../../provenance/sources.js";
import { textsIn } from "../../provenance/values.js";
import { tolerate } from "../../session/observe.js";
import { currentScope, isLive } from "../../session/scope.js";
import { patch } from "./patch.js";
import type { Retriever } from "./shapes.js";

/** The name under which `ToolOutput` lists retrieved documents. */
const RETRIEVER = "forebear:retriever";
/** Shorter metadata, such as "en" or "billing", is no value, and a user may well type the same. */
const SHORTEST_METADATA = 8;

/** In a strict session, documents are untrusted. In a tool's body they are that tool's output already. */
export function hookRetrievers(prototype: Retriever): void {
  patch(
    prototype,
    "invoke",
    (original) =>
      async function (this: Retriever, ...args) {
        const scope = currentScope();
        const documents = await original.apply(this, args);
        if (!scope?.session.strict || !isLive(scope) || scope.computation?.tool !== undefined)
          return documents;
        await tolerate(scope, async () => {
          for (const { pageContent, metadata } of documents) {
            const notes = textsIn(metadata).filter(({ length }) => length >= SHORTEST_METADATA);
            for (const text of [pageContent, ...notes])
              await declare(scope.session, scope.computation, RETRIEVER, text);
          }
        });
        return documents;
      },
  );
}
