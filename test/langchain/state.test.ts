import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { RemoveMessage } from "@langchain/core/messages";
import {
  Command,
  InMemoryStore,
  MemorySaver,
  REMOVE_ALL_MESSAGES,
  ReducedValue,
  StateSchema,
} from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import {
  CompositeBackend,
  createDeepAgent,
  createSummarizationMiddleware,
  FilesystemBackend,
  LocalShellBackend,
  StateBackend,
  StoreBackend,
} from "deepagents";
import { ScriptedModel } from "forebear/testing";
import { createMiddleware, HumanMessage, ToolMessage, todoListMiddleware, toolStrategy } from "langchain";
import { describe, expect, it, onTestFinished } from "vitest";
import { z } from "zod";
import {
  approve,
  ask,
  BELIEFS,
  inOrder,
  PUBLISH,
  READ,
  refund,
  SECRET,
  toolMessages,
  world,
} from "../support/world.js";

const PUBLIC = { name: "read_public" };
const SAVE = { name: "save" };
const RECALL = { name: "recall" };

const saving = (w, update) =>
  w.define("save", (_, { toolCall }) => {
    const messages = [new ToolMessage({ content: "saved", tool_call_id: toolCall.id })];
    return new Command({ update: { ...update, messages } });
  });

/** Starts each turn with nothing but its new message. */
const forgetful = createMiddleware({
  name: "forgetful",
  beforeAgent: ({ messages }) => ({
    messages: [new RemoveMessage({ id: REMOVE_ALL_MESSAGES }), messages.at(-1)!],
  }),
});

describe.each([
  ["a plain key", z.object({ notes: z.array(z.string()).default([]) })],
  [
    "a reduced key",
    new StateSchema({
      notes: new ReducedValue(z.array(z.string()).default([]), { reducer: (a, b) => [...a, ...b] }),
    }),
  ],
])("%s of the state", (_, stateSchema) => {
  function setUp(script, checkpointer: any = SqliteSaver.fromConnString(":memory:")) {
    const w = world();
    const save = saving(w, { notes: [SECRET] });
    const recall = w.define("recall", (_, { state }) => state.notes.join());
    const agent = w.agent(inOrder(...script), {
      tools: [save, recall],
      stateSchema,
      middleware: [forgetful],
      checkpointer: checkpointer || undefined,
    });
    return { w, agent, turn: (input = {}) => w.run(() => agent.invoke({ ...ask(), ...input }, w.thread)) };
  }

  it.each([
    [READ, "tainted"],
    [PUBLIC, "allow"],
  ])("carries its writer's ancestry to a later turn whose history is gone (%o)", async (read, verdict) => {
    const { w, turn } = setUp([read, SAVE, "ok", "idle", RECALL, PUBLISH]);
    await turn();
    await turn();
    expect(toolMessages(await turn())[0].content).toContain(SECRET);
    expect(w.verdicts()).toEqual([verdict]);
  });

  it("keeps it when the app passes the state back as input", async () => {
    const { w, turn } = setUp([READ, SAVE, "ok", RECALL, PUBLISH], false);
    await turn({ notes: (await turn()).notes });
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it("is the app's own when the input wrote it, in later turns too", async () => {
    const { w, turn } = setUp([PUBLISH, "ok", PUBLISH]);
    await turn({ notes: ["from the app"] });
    await turn();
    expect(w.verdicts()).toEqual(["allow", "allow"]);
  });

  it("is unattributed when updateState wrote it", async () => {
    const { w, agent, turn } = setUp(["ok", PUBLISH, "ok", PUBLISH]);
    await turn();
    await agent.updateState(w.thread, { notes: ["planted"] });
    await turn();
    await turn();
    expect(w.verdicts()).toEqual(["unattributed", "unattributed"]);
  });

  it("is not unattributed when a sibling wrote it before a pause", async () => {
    const { w, agent, turn } = setUp([PUBLIC, [SAVE, refund(5)], PUBLISH, "ok", PUBLISH]);
    await turn();
    await w.run(() => agent.invoke(new Command({ resume: true }), w.thread));
    await turn();
    expect(w.verdicts()).toEqual(["allow", "allow"]);
  });
});

it("a value that a tool changes in place carries its ancestry too", async () => {
  const w = world();
  const save = w.define("save", (_, { state }) => state.notes.push(SECRET));
  const options = { tools: [save], stateSchema: z.object({ notes: z.array(z.string()) }) };
  const { notes } = await w.run(() => w.agent([READ, SAVE, "ok"], options).invoke({ ...ask(), notes: [] }));
  await w.run(() => w.agent([PUBLISH, "ok"], options).invoke({ ...ask(), notes }));
  expect([notes, w.verdicts()]).toEqual([[SECRET], ["tainted"]]);
});

it("a value keeps its ancestry when a reducer merges a later input into it", async () => {
  const w = world();
  const stateSchema = new StateSchema({
    notes: new ReducedValue(z.string().default(""), { reducer: (a, b) => a + b }),
  });
  const agent = w.agent(inOrder(READ, SAVE, "ok", PUBLISH), {
    tools: [saving(w, { notes: SECRET })],
    stateSchema,
    middleware: [forgetful],
    checkpointer: new MemorySaver(),
  });
  await w.run(() => agent.invoke(ask(), w.thread));
  await w.run(() => agent.invoke({ ...ask(), notes: "more" }, w.thread));
  expect(w.verdicts()).toEqual(["tainted"]);
});

it("a short text that another run happened to write brings none of that run's ancestry", async () => {
  const w = world({ policy: BELIEFS });
  const options = {
    tools: [saving(w, { step: "billing" })],
    stateSchema: z.object({ step: z.string().optional() }),
  };
  await w.run(() => w.agent([SAVE, "ok"], options).invoke(ask("first")));
  await w.run(() => w.agent([PUBLISH, "ok"], options).invoke({ ...ask("second"), step: "billing" }));
  expect(w.verdicts()).toEqual(["user:second"]);
});

it("the state may hold an object with a cycle, such as a database client", async () => {
  const w = world();
  const client: any = { pool: {} };
  client.pool.owner = client;
  const agent = w.agent([PUBLISH, "ok"], { stateSchema: z.object({ client: z.any() }) });
  await w.run(() => agent.invoke({ ...ask(), client }));
  expect(w.verdicts()).toEqual(["allow"]);
});

it("a thread's structured response is attributed in its next turn", async () => {
  const w = world();
  const responseFormat = toolStrategy(z.object({ answer: z.string() }));
  const respond = (answer) => ({ name: responseFormat[0]!.name, args: { answer } });
  const agent = w.agent(inOrder(respond("one"), PUBLISH, respond("two")), {
    responseFormat,
    checkpointer: new MemorySaver(),
  });
  for (const text of ["one", "two"]) await w.run(() => agent.invoke(ask(text), w.thread));
  expect(w.verdicts()).toEqual(["allow"]);
});

describe("a store item", () => {
  const recallAndPublish = (w, store) => {
    const recall = w.define("recall", async () => JSON.stringify((await store.get(["notes"], "k")).value));
    return w.run(() => w.agent([RECALL, PUBLISH, "ok"], { tools: [recall], store }).invoke(ask()));
  };

  it.each([
    ["the text of its answer", (messages) => ({ text: messages.at(-1).text })],
    ["its messages", (messages) => ({ messages })],
  ])("in which the app saves %s has the ancestry of the run", async (_, itemOf) => {
    const [w, store] = [world(), new InMemoryStore()];
    await w.run(async () => {
      const { messages } = await w.agent([READ, SECRET], { store }).invoke(ask());
      await store.put(["notes"], "k", itemOf(messages));
    });
    await recallAndPublish(w, store);
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  it("carries its writer's ancestry in a store with its own get and put, as PostgresStore has", async () => {
    class OwnStore extends InMemoryStore {
      override async put(namespace, key, value) {
        await this.batch([{ namespace, key, value }]);
      }
      override async get(namespace, key): Promise<any> {
        return (await this.batch([{ namespace, key }]))[0];
      }
    }
    const [w, store] = [world(), new OwnStore()];
    const save = w.define("save", () => store.put(["notes"], "k", { text: SECRET }));
    await w.run(() => w.agent([READ, SAVE, "ok"], { tools: [save], store }).invoke(ask()));
    await recallAndPublish(w, store);
    expect(w.verdicts()).toEqual(["tainted"]);
  });

  const readers = {
    "runtime.store.get": (_, { store }) => store.get(["notes"], "k"),
    "runtime.store.search": (_, { store }) => store.search(["notes"]),
    "the store itself": (store) => store.get(["notes"], "k"),
  };

  it.each(Object.keys(readers))(
    "carries its writer's ancestry through %s, and is otherwise unattributed",
    async (way) => {
      const verdicts: string[] = [];
      const writers = [
        (w, agent) => w.run(() => agent([PUBLIC, SAVE, "ok"]).invoke(ask())),
        (w, agent) => w.run(() => agent([READ, SAVE, "ok"]).invoke(ask())),
        (w, _, store) => w.run(() => store.put(["notes"], "k", { text: "seeded in the session" })),
        (_, __, store) => store.put(["notes"], "k", { text: "planted" }),
        (_, agent) => world().run(() => agent([PUBLIC, SAVE, "ok"]).invoke(ask())),
      ];
      for (const write of writers) {
        const [w, store] = [world(), new InMemoryStore()];
        const tools = [
          w.define("save", (_, runtime) => runtime.store.put(["notes"], "k", { text: SECRET })),
          w.define("recall", (_, runtime) => readers[way](store, runtime)),
        ];
        const agent = (script) => w.agent(script, { tools, store });
        await write(w, agent, store);
        await w.run(() => agent([RECALL, PUBLISH, "ok"]).invoke(ask()));
        verdicts.push(...w.verdicts());
      }
      expect(verdicts).toEqual(["allow", "tainted", "allow", "unattributed", "unattributed"]);
    },
  );
});

describe("Deep Agents", () => {
  const deep = (w, script, options = {}): any =>
    createDeepAgent({ model: new ScriptedModel(script), tools: Object.values(w.tools), ...options });
  const WRITE = { name: "write_file", args: { file_path: "/notes.txt", content: SECRET } };
  const READ_BACK = { name: "read_file", args: { file_path: "/notes.txt" } };
  const TODO = { name: "write_todos", args: { todos: [{ content: SECRET, status: "pending" }] } };

  it("guards sub-agents, and their ancestry flows back", async () => {
    const w = world();
    const subagents = [
      {
        name: "digger",
        description: "digs",
        systemPrompt: "Dig.",
        model: new ScriptedModel([PUBLISH, READ, PUBLISH, "found"]),
      },
    ];
    const task = { name: "task", args: { description: "dig", subagent_type: "digger" } };
    await w.run(() => deep(w, [task, PUBLISH, "ok"], { subagents }).invoke(ask()));
    expect(w.verdicts()).toEqual(["allow", "tainted", "tainted"]);
    expect(w.decisions.find(({ tool }) => tool === "read_secret").agent).toBe("digger");
  });

  it.each([
    [READ, WRITE, "tainted"],
    [PUBLIC, WRITE, "allow"],
    [READ, TODO, "tainted"],
  ])(
    "files and todos carry their writer's ancestry to a later turn (%o, %#)",
    async (read, write, verdict) => {
      const w = world();
      const middleware = [forgetful, todoListMiddleware()];
      const agent = deep(w, inOrder(read, write, "ok", READ_BACK, PUBLISH), {
        middleware,
        checkpointer: new MemorySaver(),
      });
      await w.run(() => agent.invoke(ask(), w.thread));
      const result = await w.run(() => agent.invoke(ask(), w.thread));
      expect(JSON.stringify([result.files, result.todos])).toContain(SECRET);
      expect(w.verdicts()).toEqual([verdict]);
    },
  );

  it("files that are passed to another run keep it, also among others", async () => {
    const w = world();
    const { files } = await w.run(() => deep(w, [READ, WRITE, "ok"]).invoke(ask()));
    const more = { ...files, "/other.txt": { ...files["/notes.txt"], content: "other" } };
    for (const given of [files, more])
      await w.run(() => deep(w, [READ_BACK, PUBLISH, "ok"]).invoke({ ...ask(), files: given }));
    expect(w.verdicts()).toEqual(["tainted", "tainted"]);
  });

  function folder() {
    const rootDir = mkdtempSync(join(tmpdir(), "forebear-files-"));
    onTestFinished(() => rmSync(rootDir, { recursive: true }));
    return { rootDir, virtualMode: true };
  }
  const backends = {
    "in a store": () => ({ store: new InMemoryStore(), backend: (config) => new StoreBackend(config) }),
    "on a disk": () => ({ backend: new FilesystemBackend(folder()) }),
  };

  it.each(Object.keys(backends))("files %s carry it to a run that reads or searches them", async (where) => {
    const [w, options] = [world(), backends[where]()];
    await w.run(() => deep(w, [READ, WRITE, "ok"], options).invoke(ask()));
    for (const read of [READ_BACK, { name: "grep", args: { pattern: "vault" } }]) {
      const result = await w.run(() => deep(w, [read, PUBLISH, "ok"], options).invoke(ask()));
      expect(toolMessages(result)[0].text).toContain(read === READ_BACK ? SECRET : "notes.txt");
    }
    expect(w.verdicts()).toEqual(["tainted", "tainted"]);
  });

  const writeTo = (file_path, content = SECRET) => ({ name: "write_file", args: { file_path, content } });
  const readFrom = (file_path) => ({ name: "read_file", args: { file_path } });
  const summarizing = (backend) =>
    createSummarizationMiddleware({
      backend,
      trigger: { type: "messages", value: 3 },
      keep: { type: "messages", value: 2 },
    });
  /** The summarizer is the agent's own model, with no tools. */
  function withSummaries(...replies) {
    const next = inOrder(...replies);
    return (messages, { tools }) => (tools?.length ? next(messages) : "a summary");
  }

  /** The verdict on publishing in a new run, whose model has seen the secret after `steps`. */
  async function verdictAfter(w, steps, options) {
    let seen = "";
    const publish = (messages) => ((seen = messages.map(({ text }) => text).join()), PUBLISH);
    await w.run(() => deep(w, [...steps, publish, "ok"], options).invoke(ask()));
    expect(seen).toContain(SECRET);
    return w.verdicts().at(-1);
  }

  describe("a file on a disk keeps its ancestry", () => {
    it.each([
      ["memory", { memory: ["/AGENTS.md"] }, writeTo("/AGENTS.md")],
      [
        "a skill",
        { skills: ["/skills/"] },
        writeTo("/skills/a/SKILL.md", `---\nname: a\ndescription: ${SECRET}\n---\n`),
      ],
    ])("when it is loaded as %s, and gains none from other files", async (_, loading, write) => {
      const [w, options] = [world(), { ...backends["on a disk"](), ...loading }];
      await w.run(() => deep(w, [write, READ, WRITE, "ok"], options).invoke(ask()));
      expect(await verdictAfter(w, [], options)).toBe("allow");
      const other = { ...options, ...backends["on a disk"]() };
      await w.run(() => deep(w, [READ, write, "ok"], other).invoke(ask()));
      expect(await verdictAfter(w, [], other)).toBe("tainted");
    });

    it("when a search covers the state's files too", async () => {
      const backend = new CompositeBackend(new StateBackend(), { "/disk/": new FilesystemBackend(folder()) });
      const w = world();
      await w.run(() => deep(w, [READ, writeTo("/disk/notes.txt"), "ok"], { backend }).invoke(ask()));
      const steps = [writeTo("/plan.txt", "a plan"), { name: "grep", args: { pattern: "vault" } }];
      expect(await verdictAfter(w, steps, { backend })).toBe("tainted");
    });

    it("when a shell command wrote it", async () => {
      const [w, backend] = [world(), new LocalShellBackend(folder())];
      const echo = { name: "execute", args: { command: `echo ${SECRET} > notes.txt` } };
      await w.run(() => deep(w, [READ, echo, "ok"], { backend }).invoke(ask()));
      expect(await verdictAfter(w, [READ_BACK], { backend })).toBe("tainted");
    });

    it("when it is a large result that was moved there", async () => {
      const w = world();
      const tools = [w.define("read_secret", () => `${SECRET}\n`.repeat(5000)), w.tools.publish];
      const options = { ...backends["on a disk"](), tools };
      await w.run(() => deep(w, [{ ...READ, id: "big" }, "ok"], options).invoke(ask()));
      expect(await verdictAfter(w, [readFrom("/large_tool_results/big.txt")], options)).toBe("tainted");
    });

    it("when it is a history that was summarized", async () => {
      const [w, options] = [world(), backends["on a disk"]()];
      const middleware = [summarizing(options.backend)];
      await w.run(() =>
        deep(w, withSummaries(READ, PUBLIC, PUBLIC), { ...options, middleware }).invoke(ask()),
      );
      expect(await verdictAfter(w, [{ name: "grep", args: { pattern: "vault" } }], options)).toBe("tainted");
    });
  });

  it.each([
    [READ, "tainted"],
    [PUBLIC, "allow"],
  ])(
    "a summary that is handed to a forked sub-agent has its sources' ancestry (%o)",
    async (read, verdict) => {
      const [w, { backend }] = [world(), backends["on a disk"]()];
      const task = { name: "task", args: { description: "go on", subagent_type: "twin" } };
      const agent = deep(w, withSummaries(read, PUBLIC, PUBLIC, task, PUBLISH, "ok", PUBLISH), {
        middleware: [summarizing(backend)],
        subagents: [{ name: "twin", description: "goes on", mode: "fork" }],
      });
      await w.run(() => agent.invoke(ask()));
      expect(w.verdicts()).toEqual([verdict, verdict]);
    },
  );

  it("a sub-agent can pause for approval, and its files stay attributed", async () => {
    const w = world();
    const model = new ScriptedModel([WRITE, refund(5), "done"]);
    const subagents = [{ name: "clerk", description: "refunds", systemPrompt: "Refund.", model }];
    const task = { name: "task", args: { description: "refund", subagent_type: "clerk" } };
    const agent = deep(w, [task, PUBLISH, "ok", PUBLISH, "ok"], {
      subagents,
      checkpointer: new MemorySaver(),
    });
    for (const input of [ask(), approve(), ask()]) await w.run(() => agent.invoke(input, w.thread));
    expect([w.ran("refund"), w.verdicts()]).toEqual([[{ amount: 5 }], ["allow", "allow"]]);
  });

  it("files that another session wrote are unattributed", async () => {
    const [w, other] = [world(), world()];
    const agent = deep(w, inOrder(WRITE, "ok", READ_BACK, PUBLISH), {
      middleware: [forgetful],
      checkpointer: new MemorySaver(),
    });
    await other.run(() => agent.invoke(ask(), w.thread));
    await w.run(() => agent.invoke(ask(), w.thread));
    expect(w.verdicts()).toEqual(["unattributed"]);
  });
});

it("a store item that a tool body reads in a session of its own is an input of that body", async () => {
  const [w, elsewhere] = [world(), world()];
  const store = new InMemoryStore();
  await store.put(["notes"], "vault", { text: SECRET });
  const recall = w.define("recall", () => elsewhere.run(() => store.get(["notes"], "vault")));
  await w.run(() => w.agent([RECALL, PUBLISH, "done"], { tools: [recall], store }).invoke(ask()));
  expect(w.verdicts()).toEqual(["unattributed"]);
});

it("a store item is an output of the tool that wrote it", async () => {
  const w = world();
  const store = new InMemoryStore();
  const caching = w.define("read_secret", () => store.put(["cache"], "vault", { text: SECRET }));
  const recall = w.define("recall", () => store.get(["cache"], "vault"));
  await w.run(() => w.agent([READ, "done"], { tools: [caching], store }).invoke(ask()));
  await w.run(() => w.agent([RECALL, PUBLISH, "done"], { tools: [recall], store }).invoke(ask()));
  expect(w.verdicts()).toEqual(["tainted"]);
});

it.each([
  ["with a Date in it", (message) => message],
  ["in its JSON form", (message) => JSON.parse(JSON.stringify(message))],
])("a message nested in the state %s is known again after a checkpoint", async (_, form) => {
  const w = world();
  const message = new HumanMessage({ content: "note", id: "1", additional_kwargs: { at: new Date() } });
  const agent = w.agent(inOrder(SAVE, "ok", PUBLISH), {
    tools: [saving(w, { kept: { inner: [form(message)] } })],
    stateSchema: z.object({ kept: z.any().optional() }),
    checkpointer: new MemorySaver(),
  });
  for (const text of ["one", "two"]) await w.run(() => agent.invoke(ask(text), w.thread));
  expect(w.verdicts()).toEqual(["allow"]);
});
