import { InMemoryStore } from "@langchain/langgraph";
import { PostgresStore } from "@langchain/langgraph-checkpoint-postgres/store";
import { RedisStore } from "@langchain/langgraph-checkpoint-redis/store";
import { afterAll, describe, expect, it, onTestFinished } from "vitest";
import { hasPostgres, usePostgres } from "../engine/postgres.js";
import { ask, PUBLISH, READ, SECRET, toolMessages, world } from "../support/world.js";

const postgres = hasPostgres ? await usePostgres() : undefined;
afterAll(() => postgres?.remove());

/** Stands for a server with the JSON and search modules, which Debian does not package. It holds one item. */
function redisClient() {
  const documents = new Map<string, string>();
  const read = (id) => JSON.parse(documents.get(id)!);
  return {
    json: { set: async (id, _, document) => documents.set(id, JSON.stringify(document)), get: read },
    ft: { search: async () => ({ documents: [...documents.keys()].map((id) => ({ id, value: read(id) })) }) },
    del: async (id) => documents.delete(id),
  };
}

const STORES = {
  InMemoryStore: async () => new InMemoryStore(),
  RedisStore: async () => new RedisStore(redisClient() as any),
  async PostgresStore() {
    const url = await postgres!.newDatabase();
    const schema = /search_path=(\w+)/.exec(decodeURIComponent(url))![1];
    const store = PostgresStore.fromConnString(url, { schema });
    onTestFinished(() => store.stop());
    await store.setup();
    return store;
  },
};

const [namespace, key] = [["notes"], "k"];
const put = (store, value) => store.put(namespace, key, value);
const get = (store) => store.get(namespace, key);
const NOTE = { text: SECRET };

describe.each(Object.keys(STORES))("a %s that no graph is given", (name) => {
  const test = it.skipIf(name === "PostgresStore" && !postgres);

  /** The verdict on publishing in a run that reads what an earlier run wrote after `first`. */
  async function verdictAfter(first, write, read, writer?) {
    const [w, store] = [world(), await STORES[name]()];
    const save = w.define("save", async (_, { state }) => void (await write(store, state)));
    const recall = w.define("recall", async () => JSON.stringify(await read(store)));
    await (writer ?? w).run(() => w.agent([first, { name: "save" }, "ok"], { tools: [save] }).invoke(ask()));
    const reader = w.agent([{ name: "recall" }, PUBLISH, "ok"], { tools: [recall] });
    expect(toolMessages(await w.run(() => reader.invoke(ask())))[0].text).toContain(SECRET);
    return w.verdicts()[0];
  }

  const READERS = {
    get,
    search: (store) => store.search(namespace),
    "a batch of gets": (store) => store.batch([{ namespace, key }]),
    "a batch of searches": (store) => store.batch([{ namespacePrefix: namespace, limit: 5, offset: 0 }]),
    ...(name === "PostgresStore" && {
      textSearch: (store) => store.textSearch(namespace, { query: "vault" }),
    }),
  };

  test.each(Object.keys(READERS))("gives an item's ancestry through %s", async (way) => {
    const write = (store) => put(store, NOTE);
    expect([
      await verdictAfter(READ, write, READERS[way]),
      await verdictAfter({ name: "read_public" }, write, READERS[way]),
      await verdictAfter(READ, write, READERS[way], world()),
    ]).toEqual(["tainted", "allow", "unattributed"]);
  });

  test.each([
    ["is written in a batch", (store) => store.batch([{ namespace, key, value: NOTE }])],
    ["holds messages", (store, { messages }) => put(store, { messages })],
    [
      "holds what JSON changes",
      (store) => put(store, { z: new Date(), ...NOTE, a: undefined, n: [Number.NaN], s: new Set([1]) }),
    ],
  ])("knows an item that %s", async (_, write) => {
    expect(await verdictAfter(READ, write, get)).toBe("tainted");
  });
});
