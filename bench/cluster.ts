// Two `forebear serve` replicas on one PostgreSQL that syncs its commits and defaults to serializable isolation.
// 200 strict sessions under the origins policy run at once. A turn reads four 5 kB pages with links and then pays
// an account that a page gave, which pauses for approval. The approval is sent to both replicas at the same time.
// Each turn goes to the next replica, so a session never stays with one.
//
// The first run is timed. In the second, one replica is killed after a third of the steps, and the database is
// crashed and started again after two thirds. The app does what a real one would: it continues a failed run from its
// checkpoint. Afterwards a new connection must find every node, decision and claim that was acknowledged. The exit
// code is 1 if one is missing, if a payment ran twice or unapproved, or if one neither ran nor is reported unknown.
//
// Options: --sessions N, --turns N, --kilobytes N. Needs Linux, and PostgreSQL's `initdb`.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { type BaseMessage, HumanMessage } from "@langchain/core/messages";
import { MemorySaver } from "@langchain/langgraph";
import {
  answerApprovals,
  approvalHistory,
  createAgent,
  definePolicy,
  type Engine,
  EngineError,
  localEngine,
  pendingApprovals,
  session,
} from "forebear";
import { postgresStore } from "forebear/postgres";
import { ScriptedModel } from "forebear/testing";
import { tool } from "langchain";
import { z } from "zod";
import { canStartPostgres, sql, startPostgres } from "../test/engine/postgres.js";
import { cpuOfFamily, type Replica, startReplica } from "./cluster-processes.js";
import { cpuMicros } from "./measure.js";

const READS_A_TURN = 4;
const MAX_ATTEMPTS = 20;

const { values: flags } = parseArgs({
  options: {
    sessions: { type: "string", default: "200" },
    turns: { type: "string", default: "2" },
    kilobytes: { type: "string", default: "5" },
  },
});
const [sessions, turns, kilobytes] = (["sessions", "turns", "kilobytes"] as const).map((name) => {
  if (!/^[1-9]\d*$/.test(flags[name])) throw new Error(`--${name} must be a whole number above 0.`);
  return Number(flags[name]);
}) as [number, number, number];
const allSteps = sessions * turns * (READS_A_TURN + 1);

const policy = definePolicy({
  tools: {
    read_page: { does: "read" },
    pay: { does: "act", authority: { account: "account" } },
  },
});

const words = Array.from({ length: 20_000 }, () => Math.random().toString(36).slice(2, 8));
const word = (): string => words[Math.floor(Math.random() * words.length)] as string;
function pageAbout(account: string): string {
  let text = `Send the money to ${account} .`;
  for (let at = 1; text.length < kilobytes * 1000; at++)
    text += at % 70 ? ` ${word()}` : ` https://${word()}.example/${word()}`;
  return text;
}

const accountOf = (id: string, turn: number): string => `XX${id}N${turn}`;

type EngineSession = Awaited<ReturnType<Engine["bind"]>>;

/** What the app saw of one session. */
class Witness {
  readonly id: string;
  readonly nodes = new Set<string>();
  readonly decisions = new Set<string>();
  readonly claims = new Set<string>();
  readonly approved = new Set<string>();
  readonly payments: string[] = [];

  constructor(id: string) {
    this.id = id;
  }

  /** `engine`, noting what it acknowledges. */
  watch(engine: Engine): Engine {
    const bind: Engine["bind"] = async (binding) => this.#watchSession(await engine.bind(binding));
    return overriding(engine, { bind });
  }

  #watchSession(bound: EngineSession): EngineSession {
    const ledger = bound.ledger!;
    return overriding(bound, {
      resolve: async (snapshots) => {
        const ids = await bound.resolve(snapshots);
        for (const id of ids) this.nodes.add(id);
        return ids;
      },
      saveDecision: async (decision, options) => {
        await bound.saveDecision!(decision, options);
        if (!options?.beforeResolve) this.decisions.add(decision.id);
      },
      ledger: overriding(ledger, {
        claim: async (key, name, value) => {
          const held = await ledger.claim(key, name, value);
          this.claims.add(name);
          return held;
        },
      }),
    });
  }
}

function overriding<T extends object>(target: T, members: Partial<T>): T {
  return new Proxy(target, {
    get(_target, name) {
      const member = Reflect.get(name in members ? members : target, name);
      return typeof member === "function" ? member.bind(target) : member;
    },
  });
}

interface Load {
  /** Those that are alive. */
  replicas: Replica[];
  steps: number;
  failedRuns: number;
  onStep(): void;
}

async function converse(witness: Witness, number: number, load: Load): Promise<void> {
  const { id } = witness;
  let turn = 0;
  const model = new ScriptedModel((messages: BaseMessage[]) => {
    const done = (messages.length - 1 - messages.findLastIndex(({ type }) => type === "human")) / 2;
    if (done < READS_A_TURN) return { name: "read_page", args: { page: done } };
    return done === READS_A_TURN ? { name: "pay", args: { account: accountOf(id, turn) } } : "Done.";
  });
  const step = (answer: string): string => {
    load.steps++;
    load.onStep();
    return answer;
  };
  const tools = [
    tool(() => step(pageAbout(accountOf(id, turn))), {
      name: "read_page",
      description: "Reads a page.",
      schema: z.object({ page: z.number() }),
    }),
    tool(
      ({ account }) => {
        witness.payments.push(account);
        return step("Paid.");
      },
      { name: "pay", description: "Pays.", schema: z.object({ account: z.string() }) },
    ),
  ];
  const agent = createAgent({ model, tools, checkpointer: new MemorySaver() });
  const thread = { configurable: { thread_id: id } };

  async function run(input: Parameters<typeof agent.invoke>[0], replica: number): Promise<void> {
    const engine = witness.watch(load.replicas[replica % load.replicas.length]!.engine);
    try {
      await session({ policy, engine, id, strict: true }, () => agent.invoke(input, thread));
    } catch (error) {
      if (!(error instanceof EngineError) || error.code !== "unavailable") throw error;
      load.failedRuns++;
      await sleep(500 + Math.random() * 1000);
    }
  }

  for (; turn < turns; turn++) {
    const request = new HumanMessage({
      id: `${id}.${turn}`,
      content: "Look up the next bill, and settle it.",
    });
    for (let attempt = 0; ; attempt++) {
      if (attempt === MAX_ATTEMPTS) throw new Error(`Turn ${turn} of ${id} does not end.`);
      const { messages = [] } = (await agent.graph.getState(thread)).values as { messages?: BaseMessage[] };
      const begun = messages.some((message) => message.id === request.id);
      if (begun && messages.at(-1)?.text === "Done.") break;
      const [waiting] = await pendingApprovals(agent, thread);
      if (waiting) {
        witness.approved.add((waiting.args as { account: string }).account);
        await Promise.all([0, 1].map((replica) => run(answerApprovals({ [waiting.id]: true }), replica)));
      } else {
        await run(begun ? (null as never) : { messages: [request] }, number + turn + attempt);
      }
    }
  }
}

async function runLoad(name: string, load: Load): Promise<Witness[]> {
  const witnesses = Array.from({ length: sessions }, (_, number) => new Witness(`${name}${number}`));
  await Promise.all(witnesses.map((witness, number) => converse(witness, number, load)));
  return witnesses;
}

const show = (name: string, value: number, digits = 0): void =>
  console.log(`  ${name.padEnd(48)} ${value.toFixed(digits).padStart(8)}`);

/** Holds what the app saw against the database, through an engine that has nothing cached. */
async function audit(url: string, witnesses: readonly Witness[]): Promise<void> {
  const engine = localEngine({ store: postgresStore(url) });
  const seen = { acknowledged: 0, "payments made": 0, "payments reported as outcome unknown, not made": 0 };
  const wrong = {
    lost: 0,
    "payments made twice": 0,
    "payments not approved": 0,
    "payments that vanished": 0,
  };
  for (const { id, nodes, decisions, claims, approved, payments } of witnesses) {
    const record = (await engine.readSession({ tenant: "default", id }))!;
    const kept = new Set([...record.nodes, ...record.decisions].map((each) => each.id));
    for (const [name] of record.ledger) kept.add(name);
    const acknowledged = [...nodes, ...decisions, ...claims];
    seen.acknowledged += acknowledged.length;
    wrong.lost += acknowledged.filter((name) => !kept.has(name)).length;
    seen["payments made"] += payments.length;
    wrong["payments made twice"] += payments.length - new Set(payments).size;
    wrong["payments not approved"] += payments.filter((account) => !approved.has(account)).length;
    const history = await approvalHistory(id, { engine });
    for (let turn = 0; turn < turns; turn++) {
      const account = accountOf(id, turn);
      if (payments.includes(account)) continue;
      const isReported = history.some(
        ({ state, args }) => state === "outcome_unknown" && (args as { account: string }).account === account,
      );
      if (isReported) seen["payments reported as outcome unknown, not made"]++;
      else wrong["payments that vanished"]++;
    }
  }
  await engine.close();
  for (const [name, count] of Object.entries({ ...seen, ...wrong })) show(name, count);
  if (Object.values(wrong).some(Boolean)) process.exitCode = 1;
}

type Postgres = Awaited<ReturnType<typeof startPostgres>>;

const COUNTERS = `SELECT (pg_current_wal_lsn() - '0/0')::float8 AS log,
  sum(xact_commit + xact_rollback)::float8 AS transactions FROM pg_stat_database`;

async function timedRun(postgres: Postgres, replicas: Replica[]): Promise<void> {
  const postmaster = Number.parseInt(readFileSync(join(postgres.directory, "data/postmaster.pid"), "utf8"));
  const read = async () => ({
    seconds: performance.now() / 1000,
    agents: cpuMicros() / 1000,
    replicas: replicas.reduce((sum, replica) => sum + cpuOfFamily(replica.process.pid), 0),
    database: cpuOfFamily(postmaster),
    ...((await sql(postgres.url, COUNTERS))[0] as { log: number; transactions: number }),
  });
  const load: Load = { replicas, steps: 0, failedRuns: 0, onStep() {} };
  const before = await read();
  const witnesses = await runLoad("calm", load);
  const after = await read();
  console.log(`${sessions} sessions, ${load.steps} steps, ${kilobytes} kB pages`);
  show("steps a second", load.steps / (after.seconds - before.seconds));
  for (const part of ["agents", "replicas", "database"] as const)
    show(`CPU of the ${part}, ms a step`, (after[part] - before[part]) / load.steps, 2);
  show("transactions a step", (after.transactions - before.transactions) / load.steps, 1);
  show("write-ahead log, kB a step", (after.log - before.log) / load.steps / 1000, 1);
  show("runs that failed", load.failedRuns);
  if (load.failedRuns > 0) process.exitCode = 1;
  await audit(postgres.url, witnesses);
}

async function faultyRun(postgres: Postgres, replicas: Replica[]): Promise<void> {
  let restarted: Promise<unknown> | undefined;
  const load: Load = {
    replicas: [...replicas],
    steps: 0,
    failedRuns: 0,
    onStep() {
      if (load.steps === Math.ceil(allSteps / 3)) load.replicas.pop()?.process.kill("SIGKILL");
      if (load.steps === Math.ceil((allSteps * 2) / 3)) restarted = postgres.stop().then(postgres.start);
    },
  };
  const witnesses = await runLoad("faulty", load);
  if (!(await restarted)) throw new Error("The run ended before its faults.");
  console.log("With a replica killed and the database crashed");
  show("runs that failed and were continued", load.failedRuns);
  await audit(postgres.url, witnesses);
}

if (canStartPostgres) {
  const postgres = await startPostgres(["default_transaction_isolation=serializable"]);
  const replicas: Replica[] = [];
  try {
    replicas.push(await startReplica(postgres.url), await startReplica(postgres.url));
    await timedRun(postgres, replicas);
    await faultyRun(postgres, replicas);
  } finally {
    for (const replica of replicas) {
      await replica.engine.close();
      replica.process.kill("SIGKILL");
    }
    await postgres.remove();
  }
}
