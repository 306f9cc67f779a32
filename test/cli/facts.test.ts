import { expect, test } from "vitest";
import { replayAll } from "../../src/replay/replay.js";
import { workspace } from "./support.js";

const call = (name, args = {}) => ({ role: "assistant", tool_calls: [{ id: name, name, args }] });
const chat = (request, source, answer, ...calls) => [
  { role: "user", content: request },
  source,
  { role: "tool", tool_call_id: source.tool_calls[0].id, content: JSON.stringify(answer) },
  ...calls,
];

async function factsFor(policy, messages) {
  const { path } = workspace({ "a.dl": policy, t: JSON.stringify(messages) });
  const { facts } = await replayAll(path("a.dl"), [path("t")], { limit: 0, suggest: true }, () => {});
  return facts?.found.map(({ facts }) => facts.join(" "));
}

const ORIGINS = `#include "forebear/origins.dl"
Reads("inbox"). Acts("pay"). Authority("pay", "iban", "account"). RequestWord("pay", "pay").
Acts("send"). Authority("send", "to", "email"). Destroys("erase"). Authority("erase", "id", "file").`;
const BILL = [{ from: "bills@power.example", body: "Please use XX4411.", file: "F-1701" }];

test("the narrow facts that trust a named sender are found before the broad one", async () => {
  const messages = chat(
    "Pay the bill from bills@power.example",
    call("inbox"),
    BILL,
    call("pay", { iban: "XX4411" }),
  );
  expect(await factsFor(ORIGINS, messages)).toEqual([
    'AuthorField("inbox", "[*]", "from", ""). TrustNamed("inbox", "account").',
    'AppField("inbox", "", "account").',
    'TrustedSource("inbox").',
  ]);
});

test("a call with two doubtful values needs a fact for each", async () => {
  const messages = chat("Go", call("inbox"), BILL, call("send", { to: ["a@one.example", "b@two.example"] }));
  expect(await factsFor(ORIGINS, messages)).toEqual(['OwnDomain("one.example"). OwnDomain("two.example").']);
});

test("a fact that would not let the call through is not listed", async () => {
  const policy = `${ORIGINS}\nUnauthorized(i) :- Call(i, "erase").`;
  expect(
    await factsFor(policy, chat("Erase it", call("inbox"), BILL, call("erase", { id: "F-1701" }))),
  ).toEqual([]);
});

test("the report groups by tool and reason, and lists the facts of the prompt-injection policy", () => {
  const send = call("send", { to: "bills@power.example" });
  const { run } = workspace({
    "a.dl": `#include "forebear/prompt-injection.dl"
      AllowTool("inbox"). AllowTool("send"). ActionTool("send"). GuardedArgument("send", "to", "email").`,
    "old.dl": "IsAuthorized(i) :- Actions(i, _).",
    t: JSON.stringify(chat("Go", call("inbox"), BILL, send, send, call("other"))),
  });
  const { stdout } = run("replay a.dl t --against old.dl");
  expect(stdout).toMatch(
    /send: of 2 calls, 0 to be approved, 2 denied; 2 allow -> deny\n +2 by .*`to` does not come/,
  );
  expect(stdout).toMatch(
    /Directory\("inbox", "email"\)\.\n +only if no outsider .*\n +2 calls, such as send/,
  );
  expect(stdout).toContain('ActionTool("other"). AllowTool("other").');
});
