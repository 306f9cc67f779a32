import { compilePolicy, instrument, session } from "forebear";
import * as langchain from "langchain";
import scenario from "./scenario.cjs";

instrument({ langchain: false });
const policy = compilePolicy(scenario.rules);
console.log(JSON.stringify([await scenario(langchain, (body) => session({ policy }, body))]));
