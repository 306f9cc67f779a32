import { plural } from "../../datalog/source.js";
import { compileUploadedPolicy } from "../../policy/compile.js";
import { PATH, valueAt } from "../../policy/functors/json-path.js";
import type { Json } from "../../policy/functors/json-text.js";
import { loadPolicy } from "../../policy/compile.js";
import type { Policy } from "../../policy/types.js";
import { findFiles } from "../support/files.js";
import { type CustomFunctors, importFunctors } from "../support/functors.js";
import { InputError } from "../support/input-error.js";
import { Recorder } from "../support/recorder.js";
import { type SessionFlags, type SessionTerms, sessionTerms } from "../support/session-options.js";
import { openStore, readStoredSession } from "../support/store.js";
import { Progress, printJson } from "../support/terminal.js";
import { type Conversation, readConversations } from "./conversations.js";
import { printReport } from "./print.js";
import { type Origin, type ReplayReport, Tally } from "./report.js";
import { type Replayed, replayMessages } from "./run.js";
import { replayStored } from "./stored.js";

export interface ReplayOptions extends SessionFlags {
  against?: string;
  againstStored?: boolean;
  store?: string;
  session?: string[];
  conversation?: string[];
  groupBy?: string;
  failOn?: "refusal" | "change";
  limit?: number;
  functors?: string;
  json?: boolean;
}

/** One conversation, wherever it is kept. */
interface Subject {
  origin: Origin;
  terms: SessionTerms;
  run: (recorder: Recorder) => Promise<Replayed>;
  group?: string | undefined;
  storedPolicy?: Policy | undefined;
}

const DEFAULT_TEXT_LIMIT = 20;

function groupOf({ fields }: Conversation, path: string): string {
  const value = valueAt(fields as Json, PATH.parse(path));
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "(none)");
}

async function* fromFiles(paths: string[], options: ReplayOptions): AsyncGenerator<Subject> {
  const terms = await sessionTerms(options);
  const named = await findFiles(
    paths.filter((path) => path !== "-"),
    /\.(?:json|jsonl|ndjson)(?:\.gz)?$/,
    "JSON or JSON Lines file",
  );
  const unseen = new Set(options.conversation);
  for (const path of paths.includes("-") ? ["-", ...named] : named) {
    for await (const conversation of readConversations(path)) {
      const { id, file, line, messages } = conversation;
      if (options.conversation && !options.conversation.includes(id)) continue;
      unseen.delete(id);
      const group = options.groupBy === undefined ? undefined : groupOf(conversation, options.groupBy);
      yield {
        origin: { conversation: id, file, line },
        terms,
        group,
        run: (recorder) => replayMessages(recorder, messages),
      };
    }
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

function checkUsage(
  traces: string[],
  { store, session, against, againstStored, failOn, conversation, groupBy }: ReplayOptions,
): void {
  if ((store === undefined) !== (session === undefined))
    throw new InputError("--store and --session go together");
  if ((store === undefined) === (traces.length === 0)) {
    throw new InputError("name trace files, or else a stored session with --store and --session");
  }
  if (store !== undefined && (conversation ?? groupBy) !== undefined)
    throw new InputError("--conversation and --group-by are for trace files, not for a stored session");
  if (againstStored && store === undefined)
    throw new InputError("--against-stored needs --store and --session");
  if (failOn === "change" && against === undefined && !againstStored)
    throw new InputError("--fail-on change needs --against");
}

function hasFailed({ failures, allow, calls, comparison }: ReplayReport, { failOn }: ReplayOptions): boolean {
  return (
    failures > 0 ||
    (failOn === "refusal" && allow < calls) ||
    (failOn === "change" && comparison?.changed !== 0)
  );
}

export async function replay(policyPath: string, traces: string[], options: ReplayOptions): Promise<void> {
  checkUsage(traces, options);
  const functors = await importFunctors(options.functors);
  const policy = await loadPolicy(policyPath, { functors });
  const against = options.against === undefined ? undefined : await loadPolicy(options.against, { functors });
  const subjects =
    options.store === undefined ? fromFiles(traces, options) : fromStore(options.store, options, functors);
  const tally = new Tally(options.limit ?? (options.json ? Number.POSITIVE_INFINITY : DEFAULT_TEXT_LIMIT));
  const progress = new Progress();
  try {
    for await (const { origin, terms, run, group, storedPolicy } of subjects) {
      const baseline = storedPolicy ?? against;
      const now = await run(await Recorder.open(policy, terms));
      tally.add(origin, now, baseline && (await run(await Recorder.open(baseline, terms))), group);
      progress.update(
        () =>
          `Replayed ${plural(tally.counts.conversations, "conversation")}, ${plural(tally.counts.calls, "call")}`,
      );
    }
  } finally {
    progress.clear();
  }
  const report = tally.finish();
  if (options.json) printJson(report);
  else printReport(report);
  if (hasFailed(report, options)) process.exitCode = 1;
}
