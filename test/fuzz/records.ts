/** The readers of what other programs saved or sent. */

import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { mapChatMessagesToStoredMessages, mapStoredMessagesToChatMessages } from "@langchain/core/messages";
import {
  compilePolicy,
  createAgent,
  EngineError,
  InstrumentationError,
  localEngine,
  session,
} from "forebear";
import { ScriptedModel } from "forebear/testing";
import { tool } from "langchain";
import { z } from "zod";
import { withNotes } from "../../src/policy/node-notes.js";
import { EventSchema } from "../../src/remote/generated/sasy/observability_pb.js";
import { ActionSchema } from "../../src/remote/generated/sasy/policy_engine_pb.js";
import { fromAction, toAction } from "../../src/remote/wire/actions.js";
import { escapeStrings, unescapeStrings } from "../../src/remote/wire/exact-text.js";
import { fromEvent, toEvent } from "../../src/remote/wire/graph.js";
import { InputError } from "../../src/replay/input/input-error.js";
import { readConversations } from "../../src/replay/logs/conversations.js";
import { Skipped } from "../../src/replay/logs/skipped.js";
import type { Random } from "../datalog/random.js";
import { call, Harness } from "../policy/harness.js";
import { attempt, damaged, textOf, wordsOf } from "./generate.js";

const MARKED = compilePolicy(`
  IsAuthorized(i) :- Call(i, "read").
  IsAuthorized(i) :- Call(i, "publish"), !DependsOnUnattributedInput(), !Tainted().
  IsAuthorized(i) :- Call(i, "pay"), Ancestor(id), (ToolResult(id, _, _); UserInput(id)), Contents(id, "forged").
  .decl Tainted()  Tainted() :- Ancestor(id), ToolOutput(id, "read").`);

/** However a saved conversation's marks are damaged, a result keeps its taint and an edited one is no evidence. */
export async function marks(random: Random): Promise<string> {
  const ran: string[] = [];
  const tools = ["read", "publish", "pay"].map((name) =>
    tool(() => (ran.push(name), "secret"), { name, description: name, schema: z.object({}) }),
  );
  const options = { policy: MARKED, id: "marks", engine: localEngine() };
  const turn = (names: string[], messages: any[]) => {
    const model = new ScriptedModel((seen) =>
      seen.at(-1)!.type === "human" ? names.map((name) => ({ name })) : "Done.",
    );
    return session(options, () => createAgent({ model, tools }).invoke({ messages }));
  };
  const saved = JSON.parse(
    JSON.stringify(mapChatMessagesToStoredMessages((await turn(["read"], ["Read."])).messages)),
  );
  const changed = damaged(
    random,
    saved.map(({ data }) => data.response_metadata.sasy),
  );
  saved.forEach(({ data }, index) => (data.response_metadata.sasy = changed?.[index]));
  if (random.chance(50)) saved[2].data.content = "forged";
  const outcome = await turn(["publish", "pay"], [...mapStoredMessagesToChatMessages(saved), "Go on."]).then(
    () => "denied",
    (error) =>
      error instanceof InstrumentationError || error instanceof EngineError
        ? "refused"
        : Promise.reject(error),
  );
  assert.deepEqual(ran, ["read"]);
  return outcome;
}

const LOGS = new URL("../cli/logs/", import.meta.url);
const RECORDS: unknown[][] = readdirSync(LOGS)
  .filter((name) => name.endsWith(".jsonl.gz"))
  .map((name) =>
    gunzipSync(readFileSync(new URL(name, LOGS)))
      .toString()
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  );

/** A damaged log is read, or refused with an InputError. */
export async function traces(random: Random, folder: string): Promise<string> {
  const lines = [damaged(random, random.pick(RECORDS))].flat().map((record) => JSON.stringify(record) ?? "");
  let text = lines.join("\n");
  const values = [...text.matchAll(/(?<=":)"[^"\\]*"/g)];
  const roll = random.below(10);
  if (roll === 0) text = text.slice(0, random.below(text.length));
  else if (roll === 1 && values.length > 0) {
    const { index, 0: value } = random.pick(values);
    const [open, close] = random.pick([
      ["[", "]"],
      ['{"content":', "}"],
    ]);
    text =
      text.slice(0, index) +
      open.repeat(20_000) +
      value +
      close.repeat(20_000) +
      text.slice(index + value.length);
  }
  const file = join(folder, "log.jsonl");
  writeFileSync(file, text);
  try {
    for await (const { messages } of readConversations([file], new Skipped()))
      for (const message of messages) assert.equal(typeof message.text, "string");
    return "read";
  } catch (error) {
    if (error instanceof InputError) return "refused";
    throw error;
  }
}

const READS_ALL = compilePolicy(`
  IsAuthorized(i) :- Actions(i, _).
  Unauthorized(i) :- Actions(i, _), Ancestor(id),
    (ToolOutput(id, "x"); UserInput(id), Contents(id, "x"); ApprovedBy(id, "x"); Released(id); UnattributedInputOrigin(id, "x");
     SentMessage(id, m), JsonHas(m.tools_json, "x"); ArgText(i, "", "x"); QueriesHost(_, "x")).`);
const JSON_PIECES = wordsOf(
  `{"forebear": {"s:type": "s:text": "provenance": "released":true "text" {"toString":1} [ ] { } , " \uffff`,
);

/** Bytes that are a record at all become a node or action that a policy can judge, or an EngineError. */
export function wire(random: Random): string {
  const text = random.pick(["", "["]) + textOf(random, JSON_PIECES, 50_000);
  assert.equal(unescapeStrings(escapeStrings(text)).toString(), text);
  const metadata = random.pick([text, withNotes({ output: "read" }, `{"s:content":${text}}`)]);
  const ref = { name: "read", arguments: text };
  const event = toEvent("a", {
    text,
    role: random.pick(["user", "agent"]),
    tools: [ref],
    derivedFrom: ref,
    metadata,
  });
  const action = toAction(
    random.chance(50) ? call("send", text) : { kind: "http", url: text, body: text, headers: [["a", text]] },
  );
  const received = (schema: any, message: object): any => {
    const bytes = toBinary(schema, create(schema, message));
    for (let edits = random.below(3); edits > 0; edits--)
      bytes[random.below(bytes.length)] = random.below(256);
    try {
      return fromBinary(schema, bytes);
    } catch {
      return create(schema);
    }
  };
  return attempt(
    () => {
      const engine = new Harness(READS_ALL);
      const node = engine.add(fromEvent(received(EventSchema, event)));
      return engine.check(fromAction(received(ActionSchema, action)), node).verdict;
    },
    (error) => error instanceof EngineError,
  );
}
