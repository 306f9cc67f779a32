import { plural } from "../datalog/source.js";
import { InputError } from "../replay/input/input-error.js";
import { type ReplayOptions, replayAll } from "../replay/replay.js";
import type { ReplayReport } from "../replay/report.js";
import { printReport } from "./replay-report.js";
import { Progress, printJson } from "./terminal.js";

export interface ReplayFlags extends Omit<ReplayOptions, "limit"> {
  limit?: number;
  failOn?: "refusal" | "change";
  json?: boolean;
}

const DEFAULT_TEXT_LIMIT = 20;

function checkUsage(
  traces: string[],
  { store, session, against, againstStored, failOn, conversation, groupBy, strict }: ReplayFlags,
): void {
  if ((store === undefined) !== (session === undefined))
    throw new InputError("--store and --session go together");
  if ((store === undefined) === (traces.length === 0)) {
    throw new InputError("name trace files, or else a stored session with --store and --session");
  }
  if (store !== undefined && (conversation ?? groupBy ?? strict) !== undefined)
    throw new InputError(
      "--conversation, --group-by and --strict are for trace files, not for a stored session",
    );
  if (againstStored && store === undefined)
    throw new InputError("--against-stored needs --store and --session");
  if (failOn === "change" && against === undefined && !againstStored)
    throw new InputError("--fail-on change needs --against");
}

function hasFailed({ failures, allow, calls, comparison }: ReplayReport, { failOn }: ReplayFlags): boolean {
  return (
    failures > 0 ||
    (failOn === "refusal" && allow < calls) ||
    (failOn === "change" && comparison?.changed !== 0)
  );
}

export async function replay(policy: string, traces: string[], flags: ReplayFlags): Promise<void> {
  checkUsage(traces, flags);
  const limit = flags.limit ?? (flags.json ? Number.POSITIVE_INFINITY : DEFAULT_TEXT_LIMIT);
  const progress = new Progress();
  const report = await replayAll(policy, traces, { ...flags, limit }, ({ conversations, calls }) =>
    progress.update(() => `Replayed ${plural(conversations, "conversation")}, ${plural(calls, "call")}`),
  ).finally(() => progress.clear());
  if (flags.json) printJson(report);
  else printReport(report, limit);
  if (hasFailed(report, flags)) process.exitCode = 1;
}
