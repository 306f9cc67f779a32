import { compileUploadedPolicy } from "../policy/compile.js";
import { PATH, valueAt } from "../policy/functors/json-path.js";
import type { Json } from "../policy/functors/json-text.js";
import type { Policy } from "../policy/types.js";
import { FactSearch } from "./facts/search.js";
import { findFiles } from "./input/files.js";
import { type CustomFunctors, importFunctors, readPolicy } from "./input/modules.js";
import { InputError } from "./input/input-error.js";
import { Recorder } from "./recorder.js";
import { type SessionFlags, type SessionTerms, sessionTerms } from "./input/terms.js";
import { openStore, readStoredSession } from "./input/store.js";
import { readConversations } from "./logs/conversations.js";
import type { Conversation } from "./logs/message.js";
import { Skipped } from "./logs/skipped.js";
import { type Counts, type Origin, type ReplayReport, Tally } from "./report.js";
import { type Replayed, replayMessages } from "./run.js";
import { replayStored } from "./stored.js";

export interface ReplayOptions extends SessionFlags {
  against?: string;
  againstStored?: boolean;
  store?: string;
  session?: string[];
  conversation?: string[];
  groupBy?: string;
  strict?: boolean;
  /** Search for the facts that would let refused calls through. */
  suggest?: boolean;
  /** How many calls to list in full. */
  limit: number;
  functors?: string;
}

/** One conversation, wherever it is kept. */
interface Subject {
  origin: Origin;
  terms: SessionTerms;
  run: (recorder: Recorder, strict: boolean | undefined) => Promise<Replayed>;
  group?: string | undefined;
  storedPolicy?: Policy | undefined;
}

function groupOf({ fields }: Conversation, path: string): string {
  const value = valueAt(fields as Json, PATH.parse(path));
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "(none)");
}

async function* fromFiles(
  paths: string[],
  options: ReplayOptions,
  skipped: Skipped,
): AsyncGenerator<Subject> {
  const terms = await sessionTerms(options);
  const named = await findFiles(
    paths.filter((path) => path !== "-"),
    /\.(?:json|jsonl|ndjson)(?:\.gz)?$/,
    "JSON or JSON Lines file",
  );
  const unseen = new Set(options.conversation);
  for await (const conversation of readConversations(
    paths.includes("-") ? ["-", ...named] : named,
    skipped,
  )) {
    const { id, file, line, messages } = conversation;
    if (options.conversation && !options.conversation.includes(id)) continue;
    unseen.delete(id);
    const group = options.groupBy === undefined ? undefined : groupOf(conversation, options.groupBy);
    yield {
      origin: { conversation: id, file, line },
      terms,
      group,
      run: (recorder, strict) => replayMessages(recorder, messages, strict),
    };
  }
  for (const id of unseen) throw new InputError(`no conversation has the id ${JSON.stringify(id)}`);
}

async function* fromStore(
  location: string,
  options: ReplayOptions,
  functors: CustomFunctors,
): AsyncGenerator<Subject> {
  const engine = await openStore(location);
  try {
    for (const id of options.session ?? []) {
      const record = await readStoredSession(engine, id, options.tenant);
      const { policySource, ...bound } = record.binding ?? { policySource: undefined, facts: [] };
      if (options.againstStored && policySource === undefined) {
        throw new InputError(`the session ${JSON.stringify(id)} has no policy stored with it`);
      }
      yield {
        origin: { conversation: id },
        terms: await sessionTerms(options, { ...bound, tenant: record.tenant }),
        storedPolicy: options.againstStored
          ? compileUploadedPolicy(policySource ?? "", { functors, file: "stored policy" })
          : undefined,
        run: (recorder) => replayStored(recorder, record),
      };
    }
  } finally {
    await engine.close();
  }
}

/** Replays the files at `traces`, or else the stored sessions that `options` name. */
export async function replayAll(
  policyPath: string,
  traces: string[],
  options: ReplayOptions,
  onProgress: (counts: Counts) => void,
): Promise<ReplayReport> {
  const functors = await importFunctors(options.functors);
  const policy = await readPolicy(policyPath, functors);
  const against = options.against === undefined ? undefined : await readPolicy(options.against, functors);
  const skipped = new Skipped();
  const subjects =
    options.store === undefined
      ? fromFiles(traces, options, skipped)
      : fromStore(options.store, options, functors);
  const search = options.suggest ? new FactSearch(policy, functors) : undefined;
  const tally = new Tally(options.limit);
  for await (const { origin, terms, run, group, storedPolicy } of subjects) {
    const baseline = storedPolicy ?? against;
    const under = async (each: Policy): Promise<Replayed> =>
      run(await Recorder.open(each, terms), options.strict ?? each.strict);
    tally.add(
      origin,
      await under(search?.watch(origin.conversation) ?? policy),
      baseline && (await under(baseline)),
      group,
    );
    onProgress(tally.counts);
  }
  const facts = search && { found: search.found, untried: search.untried };
  return { ...tally.finish(skipped), ...(facts && { facts }) };
}
