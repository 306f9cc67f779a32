import { plural } from "../datalog/source.js";
import { formatPlace, safe } from "../lib/terminal-text.js";
import { paint, print } from "./terminal.js";
import type { Counts, ReplayReport, ReportedCall, ReportedReason } from "../replay/report.js";

const MAX_TEXT = 200;
const MAX_LISTED = 5;
const COLOURS = { allow: "green", ask: "yellow", deny: "red" } as const;

const verdictText = (verdict: keyof typeof COLOURS): string => paint(COLOURS[verdict], verdict);
const heading = (text: string): void => print("", paint("bold", text));
const percent = (part: number, whole: number): string =>
  `${whole === 0 ? 0 : ((100 * part) / whole).toFixed(1)}%`;
const ruleName = ({ rule, code }: Pick<ReportedReason, "rule" | "code">): string =>
  rule ? formatPlace(rule) : code;

function listSome(items: string[]): string {
  return (
    items.slice(0, MAX_LISTED).join(", ") +
    (items.length > MAX_LISTED ? ` and ${items.length - MAX_LISTED} more` : "")
  );
}

function describeCounts({ conversations, unaffected, calls, allow, ask, deny }: Counts): string[] {
  return [
    `${plural(calls, "call")}: ${allow} allowed, ${ask} to be approved, ${deny} denied`,
    `${unaffected} of ${plural(conversations, "conversation")} unaffected (${percent(unaffected, conversations)})`,
  ];
}

function printReasons(reasons: ReportedReason[], prefix = ""): void {
  for (const reason of reasons) {
    print(`      ${prefix}${ruleName(reason)}: ${safe(reason.message, MAX_TEXT)}`);
    const causes = reason.causes.map(
      ({ message, tool }) =>
        `${message > 0 ? `message ${message}` : "an earlier run"}${tool ? ` (${safe(tool, MAX_TEXT)})` : ""}`,
    );
    if (causes.length > 0) print(paint("dim", `        because of ${listSome(causes)}`));
  }
}

function printCall(call: ReportedCall, verdict: string): void {
  const place = call.file === undefined ? "" : `${formatPlace(call)}  `;
  print(
    `  ${place}${safe(call.conversation, MAX_TEXT)}, message ${call.message}`,
    `    ${verdict} ${safe(call.tool, MAX_TEXT)} ${safe(JSON.stringify(call.args), MAX_TEXT)}`,
  );
  printReasons(call.reasons);
}

function printRest(shown: number, total: number): void {
  if (total > shown) print(`  ... and ${total - shown} more; raise --limit or use --json`);
}

const describeChanges = (transitions: Record<string, number> = {}): string[] =>
  Object.entries(transitions).map(([name, count]) => `${count} ${name}`);

function printTools({ tools }: ReplayReport): void {
  const affected = tools.filter(({ calls, allow, transitions }) => allow < calls || transitions);
  if (affected.length > 0) heading("By tool and reason");
  for (const { tool, calls, ask, deny, reasons, transitions } of affected) {
    const changes = transitions ? `; ${describeChanges(transitions).join(", ")}` : "";
    print(
      `  ${safe(tool, MAX_TEXT)}: of ${plural(calls, "call")}, ${ask} to be approved, ${deny} denied${changes}`,
    );
    for (const reason of reasons)
      print(
        `    ${reason.calls} by ${ruleName(reason)}${reason.varies ? ", for example" : ""}: ${safe(reason.message, MAX_TEXT)}`,
      );
  }
}

function printFacts({ facts }: ReplayReport, limit: number): void {
  const { found = [], untried = 0 } = facts ?? {};
  if (found.length + untried === 0) return;
  heading("Facts to review");
  print("  Each would let refused calls through, attacks among them. Add only what is true of your app.");
  for (const { facts, onlyIf, calls, example } of found.slice(0, limit)) {
    const call = `${example.tool} ${JSON.stringify(example.args)}`;
    print(
      `  ${safe(facts.join(" "))}`,
      `    only if ${safe(onlyIf.join(", and "))}`,
      paint(
        "dim",
        `    ${plural(calls, "call")}, such as ${safe(call, MAX_TEXT)} in ${safe(example.conversation, MAX_TEXT)}`,
      ),
    );
  }
  printRest(limit, found.length);
  if (untried > 0)
    print(
      `  The search stopped short for ${plural(untried, "call")}; add the facts that are true, and replay again.`,
    );
}

export function printReport(report: ReplayReport, limit: number): void {
  const { comparison, refusals, groups } = report;
  if (comparison && comparison.changed > 0) {
    heading("Changed calls");
    for (const change of comparison.changes) {
      printCall(change, `${verdictText(change.before.verdict)} -> ${verdictText(change.verdict)}`);
      printReasons(change.before.reasons, "was ");
    }
    printRest(comparison.changes.length, comparison.changed);
  } else if (!comparison && report.allow < report.calls) {
    heading("Refused calls");
    for (const call of refusals) printCall(call, verdictText(call.verdict));
    printRest(refusals.length, report.ask + report.deny);
  }

  printTools(report);
  printFacts(report, limit);

  if (groups) heading("By group");
  for (const [name, counts] of Object.entries(groups ?? {}))
    print(`  ${safe(name, MAX_TEXT)}: ${describeCounts(counts).join("; ")}`);

  heading("Summary");
  const transitions = describeChanges(comparison?.transitions);
  const lines = [
    ...describeCounts(report),
    comparison &&
      `${plural(comparison.changed, "verdict")} changed${transitions.length > 0 ? `: ${transitions.join(", ")}` : ""}`,
    report.malformedCalls > 0 &&
      `${plural(report.malformedCalls, "call")} not checked: the arguments are not JSON`,
    report.unpairedResults > 0 &&
      `${plural(report.unpairedResults, "result")} with no matching call, taken as unattributed input`,
    report.missingResults > 0 &&
      `${plural(report.missingResults, "call")} with no answer in the log, so later calls may be judged too mildly`,
    report.skipped > 0 && `${plural(report.skipped, "record")} skipped:`,
    ...report.skippedKinds.map(
      (kind) => `  ${kind.count} like ${formatPlace(kind)}, ${safe(kind.what, MAX_TEXT)}`,
    ),
    report.failures > 0 &&
      paint("red", `${plural(report.failures, "check")} failed to evaluate, which stops a live run`),
  ];
  print(...lines.filter((line) => typeof line === "string").map((line) => `  ${line}`));
}
