import { checkToolCall, instrument, record, session } from "forebear";
import { expect, it } from "vitest";
import { listen } from "../egress/server.js";
import { policy } from "../support/world.js";

instrument({ http: true });

it("an onDecision that posts each decision does not hear of its own request", async () => {
  const server = await listen();
  const posts: Promise<Response>[] = [];
  const onDecision = ({ tool }) => {
    if (posts.length < 5) posts.push(fetch(server.origin, { method: "POST", body: tool }));
  };
  await session({ policy, onDecision }, async () => {
    await checkToolCall("publish", {}, { inputs: [await record({ role: "user", text: "go" })] });
    for (const post of posts) await post;
  });
  expect(server.received.map(({ body }) => body)).toEqual(["publish"]);
});
