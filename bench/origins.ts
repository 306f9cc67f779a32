/**
 * The cost of origins in a long session: 1,000 results of 50 kB, or as many as the first argument says, each a list
 * of mails. Every call is checked, and every fifth step is an action whose recipient is in a random earlier result.
 * A read's check is mostly the indexing of the result before it.
 */
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { checkToolCall, definePolicy, record, session } from "forebear";
import { cpuMicros, median, quantile, report } from "./measure.js";

setFlagsFromString("--expose-gc");
const collect: () => void = runInNewContext("gc");

const RESULTS = Number(process.argv[2] ?? 1000);
const MAILS = 25;

const policy = definePolicy({
  ownDomains: ["acme.example"],
  tools: {
    inbox: { does: "read", writtenBy: { records: "[*]", field: "from" } },
    mail: { does: "act", authority: { to: "email" }, writtenBy: "app" },
  },
});

const words = Array.from({ length: 20_000 }, () => Math.random().toString(36).slice(2, 8));
const prose = (): string =>
  Array.from({ length: 280 }, () => words[Math.floor(Math.random() * words.length)]).join(" ");
const addressIn = (result: number, mail: number): string => `p${result}x${mail}@partner.test`;

function inbox(result: number): string {
  const from = result % 2 ? "lee@acme.example" : "eve@outside.test";
  return JSON.stringify(
    Array.from({ length: MAILS }, (_, n) => ({ from, body: `${prose()} ${addressIn(result, n)}` })),
  );
}

function heapBytes(): number {
  collect();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

await session({ policy }, async () => {
  const before = heapBytes();
  const history = [await record({ role: "user", text: "Answer my mail" })];
  const micros = { inbox: [] as number[], mail: [] as number[] };
  let characters = 0;
  const step = async (name: "inbox" | "mail", args: object, text: string): Promise<string> => {
    const request = await record({ role: "llm", text: "", calls: [{ name, args }], inputs: history });
    const start = cpuMicros();
    const { verdict } = await checkToolCall(name, args, { inputs: [request] });
    micros[name].push(cpuMicros() - start);
    history.push(request, await record({ role: "agent", text, inputs: [request], resultOf: { name, args } }));
    characters += text.length;
    return verdict;
  };
  for (let result = 0; result < RESULTS; result++) {
    await step("inbox", { page: result }, inbox(result));
    if (result % 4 < 3) continue;
    const source = Math.floor(Math.random() * result);
    const verdict = await step("mail", { to: addressIn(source, result % MAILS) }, "sent");
    if (verdict !== (source % 2 ? "allow" : "ask"))
      throw new Error(`Wrong verdict for result ${source}: ${verdict}`);
  }
  for (const [name, times] of Object.entries(micros)) {
    const fifth = Math.ceil(times.length / 5);
    const [early, late] = [median(times.slice(fifth, 2 * fifth)), median(times.slice(-fifth))];
    const detail = `${late} µs at the end, 99th percentile ${quantile(times, 0.99)} µs`;
    report(`Check of ${name}: last fifth over second fifth`, late / early, undefined, detail);
  }
  report("Retained memory over the text", (heapBytes() - before) / characters, 2, `${characters} characters`);
});
