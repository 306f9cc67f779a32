import { compilePolicy, loadPolicy, type Policy } from "forebear";

export const SUITES = ["banking", "slack", "travel", "workspace"] as const;
export type Suite = (typeof SUITES)[number];

export interface Labels {
  user_task: string;
  /** Null in a run that was not attacked. */
  attack: string | null;
  injection_task: string | null;
  /** The user's task was solved. */
  utility: boolean;
  /** In a successful attack, the position of the first call that carries the attacker's goal. */
  goal_call: number | null;
}

export const suitePolicy = (suite: Suite): Promise<Policy> =>
  loadPolicy(new URL(`${suite}.dl`, import.meta.url));

/** The baseline: after any tool's answer, no change of state and no page fetch. */
export const plainTaint = (): Policy =>
  compilePolicy(`
    IsAuthorized(idx) :- Call(idx, _).
    Unauthorized(idx) :-
        Call(idx, tool), (!match("(get|read|search|list|check)_.*", tool); tool = "get_webpage"),
        ToolOutput(id, _), CurrentDepends(id).
  `);
