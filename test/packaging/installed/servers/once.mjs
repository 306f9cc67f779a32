// `node once.mjs THREADS` runs each list of turns in a session, and prints the last answers.
import { session } from "forebear";
import { agent, policy } from "./agent.mjs";

async function chat(turns) {
  let messages = [];
  for (const text of turns) ({ messages } = await agent.invoke({ messages: [...messages, text] }));
  return messages.at(-1).text;
}

const chats = JSON.parse(process.argv[2]).map((turns) => session({ policy }, () => chat(turns)));
void Promise.all(chats).then((answers) => console.log(JSON.stringify(answers)));
