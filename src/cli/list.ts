import type { ListedDecision, Page } from "../engine/listing.js";
import { safe } from "../lib/terminal-text.js";
import { type ListOptions, listDecisions, listSessions } from "../session/listing.js";
import { type EngineFlags, withEngine } from "./engine-flags.js";
import { paint, print, printJson } from "./terminal.js";

export interface ListFlags
  extends EngineFlags,
    Pick<ListOptions, "tool" | "verdict" | "waiting" | "since" | "until" | "limit" | "after"> {
  session?: string;
  json?: boolean;
}

const LONGEST_CELL = 100;

function readPage<Item>(
  list: (options: ListOptions) => Promise<Page<Item>>,
  flags: ListFlags,
): Promise<Page<Item>> {
  const { tenant, session: sessionId, tool, verdict, waiting, since, until, limit, after } = flags;
  const filter = { tenant, sessionId, tool, verdict, waiting, since, until, limit, after };
  const allTenants = flags.server === undefined && tenant === undefined;
  return withEngine(flags, (engine) => list({ ...filter, allTenants, engine }));
}

function printTable<Item>(
  { items, next }: Page<Item>,
  columns: Record<string, (item: Item) => unknown>,
): void {
  if (items.length === 0 && next === undefined) return print("Nothing matches.");
  const heads = Object.keys(columns);
  const rows = items.map((item) =>
    Object.values(columns).map((cell) => safe(String(cell(item)), LONGEST_CELL)),
  );
  const widths = heads.map((head, at) => Math.max(head.length, ...rows.map((row) => row[at]?.length ?? 0)));
  const line = (cells: string[]): string =>
    cells
      .map((cell, at) => cell.padEnd(widths[at] ?? 0))
      .join("  ")
      .trimEnd();
  print(paint("bold", line(heads)), ...rows.map(line));
  if (next !== undefined) process.stderr.write(`\nThere is more: add --after ${safe(next)}\n`);
}

const toSecond = (time: string): string => time.replace(/\.\d+/, "");

function outcome({ verdict, proceed, approval, waiting }: ListedDecision): string {
  if (verdict === "deny") return proceed ? "would be denied" : "denied";
  if (waiting) return "waiting";
  if (approval) return approval.approved ? "approved" : "rejected";
  if (verdict === "ask") return proceed ? "would ask" : "nobody asked";
  return proceed ? "allowed" : "not run";
}

export async function printSessions(flags: ListFlags): Promise<void> {
  const page = await readPage(listSessions, flags);
  if (flags.json) return printJson(page);
  printTable(page, {
    "LAST WRITE": ({ writtenAt }) => toSecond(writtenAt),
    TENANT: ({ tenant }) => tenant,
    SESSION: ({ id }) => id,
    DECISIONS: ({ decisions }) => decisions,
    DENIALS: ({ denials }) => denials,
    WAITING: ({ waiting }) => waiting,
  });
}

export async function printDecisions(flags: ListFlags): Promise<void> {
  const page = await readPage(listDecisions, flags);
  if (flags.json) return printJson(page);
  printTable(page, {
    TIME: ({ decidedAt }) => toSecond(decidedAt),
    DECISION: ({ id }) => id,
    TENANT: ({ tenant }) => tenant,
    SESSION: ({ sessionId }) => sessionId,
    TOOL: ({ tool }) => tool,
    OUTCOME: outcome,
    REASON: ({ reasons }) => reasons[0]?.message ?? "",
  });
  // The location is not repeated, since it may hold a password.
  const where = flags.server === undefined ? "--store" : "--server";
  if (page.items.length > 0)
    process.stderr.write(`\nTo see why: forebear explain ${where} ... --decision DECISION\n`);
}
