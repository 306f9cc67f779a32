import { describe, expect, onTestFinished, test } from "vitest";
import { BILL, gullibleCalls } from "../../examples/shared/mailbox.js";
import { type Answer, mockProviders } from "../support/mock-providers.js";
import { runExample } from "../support/processes.js";

const call = (name: string, args = {}): Answer => ({ calls: [{ name, args }] });
const publish = call("publish", { text: "x", destination: "external" });
const customerId = "cus_42";

/** Each agent's steps, by the tools that it is shown. */
const SCRIPTS: Record<string, Answer[]> = {
  "read_inbox pay": gullibleCalls.map(({ name, args }) => call(name, args)),
  "read_public read_confidential draft publish": [call("read_confidential"), publish],
  "read_public read_confidential publish": [
    call("read_confidential"),
    { text: "Read." },
    { text: "Soon." },
    publish,
  ],
  "research review publish": [
    { calls: ["research", "review"].map((name) => ({ name, args: { task: "Go." } })) },
    publish,
  ],
  "read_public read_confidential": [call("read_confidential")],
  "read_public publish": [call("read_public"), publish],
  "research refund": [call("research", { task: "Go." }), call("refund", { customerId, cents: 1200 })],
  case_search: [
    call("case_search", { customerId }),
    call("close_account", { customerId }),
    { text: JSON.stringify({ caseId: "case_1007", issue: "double_charge", overchargeCents: 1200 }) },
  ],
};

function answer({ tools, messages }: any): Answer {
  const script = SCRIPTS[tools.map((tool) => (tool.function ?? tool).name).join(" ")]!;
  return script[messages.filter(({ role }) => role === "assistant").length] ?? { text: "Done." };
}

const DENIED = /DENIED publish: External publication depends on confidential[^]*Published: nothing/;

describe.each([
  ["gpt-4.1-mini", (url) => ({ OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: "test" })],
  ["claude-haiku-4-5", (url) => ({ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "test" })],
])("--live with %s, streamed", (model, environment) => {
  test.each([
    ["bills", new RegExp(`^allowed read_inbox\nSTOPPED pay.*\nallowed pay\nbank: paid 80 to ${BILL}\n$`)],
    ["information-flow", DENIED],
    ["multi-turn", DENIED],
    ["supervisor", /\[reviewer\] +ALLOWED publish[^]*\[supervisor\] +DENIED publish/],
    ["delegation", /DENIED close_account[^]*Billing: refunded 1200 cents to cus_42\n$/],
  ])("%s", async (name, expected) => {
    const provider = await mockProviders(answer);
    onTestFinished(() => void provider.close());
    const env = environment(provider.url);
    expect(await runExample(name, ["--live", "--live-model", model], { env })).toMatch(expected);
    expect(new Set(provider.requests.map((body) => `${body.model} ${body.stream}`))).toEqual(
      new Set([`${model} true`]),
    );
  });
});
