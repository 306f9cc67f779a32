import type { Decision } from "../engine/decision.js";

/**
 * A denial or a request for approval, with what the explain page says of it first.
 *
 * @example
 * const quote = ({ source }: Explanation) => source?.passage.map(({ text }) => text).join("");
 */
export interface Explanation extends Decision {
  /** One sentence: what was refused, which value, and who wrote it. It quotes outside text, so keep it from models. */
  summary: string;
  /** The message that supplied the refused value, or else that made a rule fire. */
  source:
    | {
        node: string;
        /** Such as "result", "user" or "unattributed". */
        kind: string;
        tool?: string | undefined;
        /** The argument and its value, if the message has one of the call's. */
        path?: string;
        value?: string;
        author?: string | undefined;
        /** The text around the value, in pieces. */
        passage: { text: string; isValue: boolean }[];
      }
    | undefined;
  /** The node of the model output that asked for the call, then of each that delegated to its agent. */
  requests: string[];
  /** Selects it on the page of `explainSession`. */
  anchor: string;
}
