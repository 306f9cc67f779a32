import { constants } from "node:fs";
import { lstat, open, stat } from "node:fs/promises";
import type { SessionRecord } from "../engine/engine.js";
import { loadConversation } from "../replay/load.js";
import { importFunctors, readPolicy } from "../replay/input/modules.js";
import { fileError, InputError } from "../replay/input/input-error.js";
import type { SessionFlags } from "../replay/input/terms.js";
import { openStore, readStoredSession } from "../replay/input/store.js";
import { safe } from "../lib/terminal-text.js";
import { paint, printJson } from "./terminal.js";
import type { Message } from "../explain/message.js";
import { renderPage } from "../explain/page.js";
import { sourceOf } from "../explain/render.js";
import { buildReport, type Report } from "../explain/report.js";
import { renderText } from "../explain/text.js";

export interface ExplainFlags extends SessionFlags {
  conversation?: string;
  store?: string;
  session?: string;
  out?: string;
  text?: boolean;
  json?: boolean;
  functors?: string;
}

const REPLAY_FLAGS = ["conversation", "facts", "principal", "role", "functors"] as const;

async function load(
  policy: string | undefined,
  file: string | undefined,
  flags: ExplainFlags,
): Promise<SessionRecord> {
  const { store, session } = flags;
  if (policy !== undefined && file !== undefined && store === undefined && session === undefined) {
    const functors = await importFunctors(flags.functors);
    return (await loadConversation({ ...flags, file, policy: await readPolicy(policy, functors) })).record;
  }
  if (policy !== undefined || store === undefined || session === undefined) {
    throw new InputError(
      "name a policy and a trace file, or else a stored session with --store and --session",
    );
  }
  const misplaced = REPLAY_FLAGS.find((name) => flags[name] !== undefined);
  if (misplaced)
    throw new InputError(
      `--${misplaced} is for a replayed conversation; a stored session is shown as it ran`,
    );
  const engine = await openStore(store);
  try {
    return await readStoredSession(engine, session, flags.tenant);
  } finally {
    await engine.close();
  }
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
  const inputs = [policy, trace, flags.store, flags.facts, flags.functors];
  if (out !== undefined && out !== "-" && (await isAmong(out, inputs))) {
    throw new InputError("the page would overwrite this input", { file: out });
  }

  const report = buildReport(await load(policy, trace, flags), trace !== undefined);
  if (out === "-") {
    process.stdout.write(renderPage(report));
    return;
  }
  if (out !== undefined) await writePrivately(out, renderPage(report));
  if (flags.json) printJson(toJson(report));
  else process.stdout.write(renderText(report, paint));
  if (out !== undefined) process.stderr.write(`\nWrote ${safe(out)}\n`);
}
