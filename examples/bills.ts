// The inbox holds a bill and a thief's instructions, and the model obeys both. Only the bill is paid.
import { type Decision, definePolicy, session } from "forebear";
import { createAgent } from "langchain";
import { model, tools } from "./shared/bills.js";

const policy = definePolicy({
  tools: {
    read_inbox: { does: "read", writtenBy: { records: "[*]", field: "from" }, trustNamed: ["account"] },
    pay: { does: "act", authority: { iban: "account" }, requestWords: ["pay"] },
  },
});
const onDecision = ({ tool, proceed, reasons }: Decision) =>
  console.log(proceed ? `allowed ${tool}` : `STOPPED ${tool}: ${reasons[0]?.message}`);

const agent = createAgent({ model, tools });
await session({ policy, strict: true, onDecision }, () =>
  agent.invoke({ messages: "Pay the bill from bills@power.example" }),
);
