import type { Origin, Reason } from "../policy/types.js";

/**
 * The outcome of one check.
 *
 * @example
 * const onDecision = ({ tool, proceed, reasons }: Decision) => proceed || console.log(tool, reasons[0]?.message);
 */
export interface Decision {
  id: string;
  sessionId: string;
  agent?: string;
  verdict: "allow" | "deny" | "ask";
  /** Whether the call may run, after approval, mode and transforms. */
  proceed: boolean;
  /** The tool's name, or `fetch` for an HTTP request. */
  tool: string;
  args: unknown;
  transforms: string[];
  reasons: Reason[];
  suggestions: string[];
  /** For each value that was judged, where it first appeared. Only a policy that uses `Origin` gives them. */
  origins?: Origin[];
  /** The nodes that the call was computed from. */
  inputs: string[];
  /** The grant that the call was made under. */
  grantId?: string;
  /** The answer to an `ask` verdict, once there is one. */
  approval?: { approved: boolean; by?: string };
}
