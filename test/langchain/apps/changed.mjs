import { Pregel } from "@langchain/langgraph/pregel";
import { instrument } from "forebear";

delete Pregel.prototype._runLoop;
try {
  instrument();
} catch (error) {
  console.log(JSON.stringify([{ error: error.code }]));
}
