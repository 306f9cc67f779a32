export { type ExplainOptions, explainSession } from "./explain/explain-session.js";
