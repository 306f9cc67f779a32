import { constants } from "node:fs";
import { lstat, open, stat } from "node:fs/promises";
import type { Engine, SessionRecord } from "../engine/engine.js";
import { loadConversation } from "../replay/load.js";
import { importFunctors, readPolicy } from "../replay/input/modules.js";
import { fileError, InputError } from "../replay/input/input-error.js";
import type { SessionFlags } from "../replay/input/terms.js";
import { readStoredSession } from "../replay/input/store.js";
import { listDecisions } from "../session/listing.js";
import { type EngineFlags, withEngine } from "./engine-flags.js";
import { safe } from "../lib/terminal-text.js";
import { paint, printJson } from "./terminal.js";
import type { Message } from "../explain/message.js";
import { renderPage } from "../explain/page.js";
import { sourceOf } from "../explain/render.js";
import { buildReport, type Report } from "../explain/report.js";
import { renderText } from "../explain/text.js";

export interface ExplainFlags extends SessionFlags, EngineFlags {
  conversation?: string;
  session?: string;
  decision?: string;
  out?: string;
  text?: boolean;
  json?: boolean;
  functors?: string;
}

const REPLAY_FLAGS = ["conversation", "facts", "principal", "role", "functors"] as const;

/** The session that `--session` names, or else the one that holds `--decision`. */
async function readStored(engine: Engine, flags: ExplainFlags): Promise<SessionRecord> {
  const { session: sessionId, decision: decisionId, server, tenant } = flags;
  if (decisionId === undefined)
    return readStoredSession(engine, sessionId as string, tenant ?? (await engine.ownTenant?.()));
  const allTenants = server === undefined && tenant === undefined;
  const [found, other] = (await listDecisions({ engine, decisionId, sessionId, tenant, allTenants })).items;
  if (!found) throw new InputError(`there is no stored decision ${JSON.stringify(decisionId)}`);
  if (other) throw new InputError("several sessions have that decision; add --tenant or --session");
  return readStoredSession(engine, found.sessionId, found.tenant);
}

async function load(
  policy: string | undefined,
  file: string | undefined,
  flags: ExplainFlags,
): Promise<SessionRecord> {
  const stored = flags.session ?? flags.decision;
  if (policy !== undefined && file !== undefined && (flags.store ?? flags.server ?? stored) === undefined) {
    const functors = await importFunctors(flags.functors);
    return loadConversation({ ...flags, file, policy: await readPolicy(policy, functors) });
  }
  if (policy !== undefined || stored === undefined) {
    throw new InputError(
      "name a policy and a trace file, or else a stored session with --store and --session or --decision",
    );
  }
  const misplaced = REPLAY_FLAGS.find((name) => flags[name] !== undefined);
  if (misplaced)
    throw new InputError(
      `--${misplaced} is for a replayed conversation; a stored session is shown as it ran`,
    );
  return withEngine(flags, (engine) => readStored(engine, flags));
}

function toJson({ id, tenant, messages, findings, grants }: Report): unknown {
  const brief = ({ index, id, agent, kind, preview }: Message): unknown => ({
    number: index + 1,
    id,
    agent,
    kind,
    preview,
  });
  const decisions = findings.map((finding) => {
    const { number, outcome, summary, tool, agent, decision, inputs, grounds, path } = finding;
    const { args = {}, grantId, suggestions } = decision;
    const reasons = grounds.map(({ paths, ...ground }) => ({
      ...ground,
      paths: paths.map((steps) => steps.map(brief)),
    }));
    const source = finding.source && { ...sourceOf(finding), steps: path.map(brief) };
    const call = { tool, args, agent, grantId, inputs: inputs.map(brief) };
    return { number, outcome, summary, ...call, source, reasons, suggestions };
  });
  return { session: id, tenant, messages: messages.length, decisions, grants };
}

/** Also through a link or another spelling of the path. */
async function isAmong(file: string, others: readonly (string | undefined)[]): Promise<boolean> {
  const [own, ...rest] = await Promise.all(
    [file, ...others].map((path = "") => stat(path).catch(() => undefined)),
  );
  return (
    own !== undefined && own.isFile() && rest.some((other) => other?.ino === own.ino && other.dev === own.dev)
  );
}

/** The page holds whatever the agents read, so only its owner may read it, also if the file was there before. */
async function writePrivately(file: string, text: string): Promise<void> {
  if ((await lstat(file).catch(() => undefined))?.isSymbolicLink())
    throw new InputError("this is a symbolic link; name the file itself, or - for standard output", { file });
  try {
    const handle = await open(file, constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW, 0o600);
    try {
      if ((await handle.stat()).isFile()) {
        await handle.chmod(0o600);
        await handle.truncate();
      }
      await handle.writeFile(text);
    } finally {
      await handle.close();
    }
  } catch (error) {
    throw fileError(error, file);
  }
}

export async function explain(
  policy: string | undefined,
  trace: string | undefined,
  flags: ExplainFlags,
): Promise<void> {
  const printsOnly = flags.text || flags.json;
  const out = flags.out ?? (printsOnly ? undefined : "explain.html");
  if (out === "-" && printsOnly)
    throw new InputError("--out - cannot share standard output with --text or --json");
  const inputs = [policy, trace, flags.store ?? process.env.FOREBEAR_STORE, flags.facts, flags.functors];
  if (out !== undefined && out !== "-" && (await isAmong(out, inputs))) {
    throw new InputError("the page would overwrite this input", { file: out });
  }

  const report = buildReport(await load(policy, trace, flags), trace !== undefined);
  const chosen = report.findings.find(({ decision }) => decision.id === flags.decision);
  if (out === "-") {
    process.stdout.write(renderPage(report, chosen));
    return;
  }
  if (out !== undefined) await writePrivately(out, renderPage(report, chosen));
  if (flags.json) printJson(toJson(chosen ? { ...report, findings: [chosen] } : report));
  else process.stdout.write(renderText(report, paint, chosen));
  if (out !== undefined) process.stderr.write(`\nWrote ${safe(out)}\n`);
}
