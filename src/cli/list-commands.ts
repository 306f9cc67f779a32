import { Command, InvalidArgumentError, Option } from "commander";
import type { ListFlags } from "./list.js";
import { jsonOption, wholeNumber } from "./options.js";

const UNIT_SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };
const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:\d\d)?)?$/;

/** Times are printed in UTC, so one without a zone is read in UTC too. */
function parseTime(text: string): Date {
  const [, count, unit = ""] = /^(\d{1,6})([smhdw])$/.exec(text) ?? [];
  if (count) return new Date(Date.now() - Number(count) * (UNIT_SECONDS[unit] as number) * 1000);
  const [, day = "", clock = "00:00", zone = "Z"] = ISO_TIME.exec(text) ?? [];
  const time = new Date(`${day}T${clock}${zone}`);
  // Date would take 30 February for a day in March.
  if (!Number.isNaN(time.getTime()) && new Date(day).toISOString().startsWith(day)) return time;
  throw new InvalidArgumentError(
    "It must be an age such as 30m, 2h or 7d, or a time such as 2026-03-01T09:30Z.",
  );
}

const LOCATION_HELP = `
A server needs a key in SASY_API_KEY, or a token in FOREBEAR_TOKEN, with the role forebear-auditor or admin.`;

function listCommand(name: string, description: string): Command {
  return new Command(name)
    .description(description)
    .option("--store <location>", "a SQLite file or a postgres:// URL (default: FOREBEAR_STORE)")
    .option("--server <url>", "a running `forebear serve`, in place of a store")
    .option("--tenant <name>", "only this tenant of a store (default: all)")
    .option("--session <id>", "only this session")
    .option("--tool <name>", "only decisions about this tool")
    .option("--since <time>", "from this time, or this long ago: 2026-03-01T09:30Z, 30m, 2h, 7d", parseTime)
    .option("--until <time>", "before this time", parseTime)
    .option("--limit <count>", "how many to show, up to 1000 (default: 50)", wholeNumber)
    .option("--after <cursor>", "go on where an earlier page ended")
    .addOption(jsonOption())
    .addHelpText("after", LOCATION_HELP);
}

const verdictOption = (): Option =>
  new Option("--verdict <verdict>", "only decisions with this verdict").choices(["allow", "deny", "ask"]);

export function listCommands(): Command[] {
  return [
    listCommand("sessions", "list stored sessions, or those that have a certain decision")
      .addOption(verdictOption())
      .option("--waiting", "only sessions that wait for an approval")
      .action(async (flags: ListFlags) => (await import("./list.js")).printSessions(flags)),
    listCommand("decisions", "list stored denials and requests for approval, newest first")
      .addOption(verdictOption())
      .action(async (flags: ListFlags) => (await import("./list.js")).printDecisions(flags)),
    listCommand("approvals", "list the requests for approval that wait for an answer").action(
      async (flags: ListFlags) => (await import("./list.js")).printDecisions({ ...flags, waiting: true }),
    ),
  ];
}
