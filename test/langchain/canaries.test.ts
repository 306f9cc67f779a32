/**
 * Each source of a generated app holds a canary, and its models copy every canary that they are sent into a call of
 * `probe`. The policy answers with what it knows of that call, so the oracle needs no model of the guard.
 */

import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { compilePolicy, instrument } from "forebear";
import { expect, it } from "vitest";
import { isRemote } from "../support/engine.js";
import { hasUnknownText, play, programs } from "./programs.js";

instrument({ customGraphs: true });

const REPORT = `IsAuthorized(idx) :- Actions(idx, _).
  // @ask
  Unauthorized(idx) :- Call(idx, "risky").
  .decl Known(fact: symbol)
  Known("probed").
  Known(cat("source:", name)) :- CurrentDepends(id), ToolOutput(id, name).
  Known("unattributed") :- DependsOnUnattributedInput().
  Known(cat("evidence:", name)) :- CurrentDepends(id), ToolResult(id, name, _).
  Known("canary is the user's") :- UserInput(id), Contents(id, text), contains("cnry", text).
  Known("user") :- UserInput(id), Contents(id, text), contains("typed", text).
  DenialReason(idx, "block", fact, "") :- Call(idx, "probe"), Known(fact).`;

const PLAIN = compilePolicy(REPORT);
/** No source is described as trusted, so a value can be trusted only as the user's or the app's word. */
const WITH_ORIGINS = compilePolicy(`#include "forebear/descriptions.dl"\n${REPORT}
  Authority("probe", "to", "account").
  DenialReason(idx, "block", cat("origin:", trust), "") :- Origin(idx, _, _, _, _, trust).`);

function faultsOf({ w, planted, succeeded, program }, tally) {
  const faults: string[] = [];
  for (const { tool, args, reasons } of w.decisions) {
    if (tool !== "probe") continue;
    const known = reasons.map(({ message }) => message);
    for (const source of args.to.map((canary) => planted.get(canary))) {
      const kind = known.includes(`source:${source}`) ? source.replace(/_(\d+|[a-d])$/, "") : "unattributed";
      if (kind === "unattributed" && !known.includes(kind)) faults.push(`lost the source ${source}`);
      tally[kind] = (tally[kind] ?? 0) + 1;
    }
    for (const fact of known) {
      const [kind, name] = fact.split(":");
      if (kind === "canary is the user's" || (kind === "origin" && name !== "none")) faults.push(fact);
      if (kind === "unattributed" && !hasUnknownText(program)) faults.push("unattributed without cause");
      if (kind === "evidence" && !succeeded.has(name) && !/_file$|^ls$|^grep$/.test(name)) faults.push(fact);
      if (kind !== "source") tally[kind] = (tally[kind] ?? 0) + 1;
    }
  }
  const allowed = w.decisions.filter(({ proceed }) => proceed);
  for (const { name, args } of w.effects) {
    const at = allowed.findIndex((one) => one.tool === name && isDeepStrictEqual(one.args, args));
    if (at < 0) faults.push(`${name} ran unchecked`);
    else allowed.splice(at, 1);
  }
  return faults;
}

const numRuns = Number(process.env.FOREBEAR_RUNS ?? (isRemote ? 40 : 150));
const seed = Number(process.env.FOREBEAR_SEED ?? 1);

it("a call whose model saw a canary depends on its source, and no canary vouches", {
  timeout: 0,
}, async () => {
  const tally: Record<string, number> = {};
  await fc.assert(
    fc.asyncProperty(programs, async (program) => {
      const app = await play(program, { policy: program.strict ? WITH_ORIGINS : PLAIN });
      expect(faultsOf(app, tally)).toEqual([]);
    }),
    { numRuns, seed, unbiased: true },
  );
  if (numRuns < 150) return;
  // Each kind of source has reached a call, and the user's own words have counted.
  const kinds = ["fetch", "fail", "cache", "sub", "wiki", "unattributed", "user", "evidence", "origin"];
  const declared = ["attachment", "retriever", "memory", "remote"].map((name) => `forebear:${name}`);
  expect(Object.keys(tally)).toEqual(expect.arrayContaining([...kinds, ...declared]));
});
