import { declare, declareAll } from "../../provenance/sources.js";
import { textsIn } from "../../provenance/values.js";
import { tolerate } from "../../session/observe.js";
import { currentScope, isLive } from "../../session/scope.js";
import { patch } from "./patch.js";
import type { Retriever } from "./shapes.js";

/** The name under which `ToolOutput` lists retrieved documents. */
const RETRIEVER = "forebear:retriever";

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
            await declare(scope.session, scope.computation, RETRIEVER, pageContent);
            await declareAll(scope.session, scope.computation, RETRIEVER, textsIn(metadata));
          }
        });
        return documents;
      },
  );
}
