import { compilePolicy, instrument, session } from "forebear";
import * as langchain from "langchain";
import scenario from "./scenario.cjs";

instrument();
const policy = compilePolicy(scenario.rules);
void scenario(langchain, (body) => session({ policy }, body)).then((result) =>
  console.log(JSON.stringify([result])),
);
