/** What the lints know of the built-in relations. */

export const UNATTRIBUTED = ["UnattributedInput", "DependsOnUnattributedInput", "UnattributedInputOrigin"];

/** Relations that say what a call was computed from. A false `CurrentDependsPolicyRelevant` empties them. */
export const ANCESTRY = [
  "CurrentDepends",
  "ReachableFrom",
  "ToolResultField",
  "Ancestor",
  "UnreleasedDepends",
  "UserInput",
  ...UNATTRIBUTED,
];

/** Relations over the checked actions. */
export const ACTIONS = /^(?:Actions|Call|CallArgs|Request|HasArg|Arg[A-Z]\w*)$/;

/** Relations that read what the node in their first column says. */
export const NODE_CONTENTS = /^(?:SentMessage|Contents|MessageMetadata|ApprovedBy|Result[A-Z]\w*)$/;

/** Relations with one row per node, named in their first column. */
export const ONE_ROW_PER_NODE = ["ToolResult", "ToolOutput", "SentMessage", "Contents", "MessageMetadata"];
