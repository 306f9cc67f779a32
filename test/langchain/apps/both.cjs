const { compilePolicy, instrument, session } = require("forebear");
const scenario = require("./scenario.cjs");

const policy = compilePolicy(scenario.rules);
// Before the CommonJS build of LangChain is loaded, and no session() call follows to notice it.
instrument({ session: { policy } });
const commonJs = require("langchain");

async function main() {
  const results = [await scenario(commonJs, (body) => body())];
  const esm = await import("langchain");
  for (const copy of [commonJs, esm, { ...esm, tool: commonJs.tool }, { ...commonJs, tool: esm.tool }]) {
    results.push(await scenario(copy, (body) => session({ policy }, body)));
  }
  console.log(JSON.stringify(results));
}
void main();
