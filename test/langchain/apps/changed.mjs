import { Pregel } from "@langchain/langgraph/pregel";
import { compilePolicy, instrument, session } from "forebear";

delete Pregel.prototype._runLoop;
const seen = [];
const onDecision = ({ reasons }) => seen.push(reasons[0].code);
try {
  const mode = process.argv[2];
  if (mode) await session({ policy: compilePolicy(""), mode, onDecision }, () => seen.push("ran"));
  else instrument();
} catch (error) {
  seen.push({ error: error.code });
}
console.log(JSON.stringify(seen));
