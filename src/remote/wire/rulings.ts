/** A ruling in its two wire forms: whole in `forebear.v1`, and as SASY's flag and denial trace. */

import type { MessageInitShape } from "@bufbuild/protobuf";
import { EngineError } from "../../errors.js";
import type { Action, Origin, Policy, Reason, RuleLocation, Ruling } from "../../policy/types.js";
import {
  type Rule,
  type RulingSchema,
  Verdict,
  type Ruling as WireRuling,
} from "../generated/forebear/v1/engine_pb.js";
import {
  DenialReasonType,
  type DenialTrace,
  type DenialTraceSchema,
} from "../generated/sasy/policy_engine_pb.js";
import { withoutUnset } from "./graph.js";

const WIRE_VERDICTS = { allow: Verdict.ALLOW, deny: Verdict.DENY, ask: Verdict.ASK } as const;
const VERDICTS = new Map<number, Ruling["verdict"]>([
  [Verdict.ALLOW, "allow"],
  [Verdict.DENY, "deny"],
  [Verdict.ASK, "ask"],
]);

export function toRuling(ruling: Ruling): MessageInitShape<typeof RulingSchema> {
  return { ...ruling, verdict: WIRE_VERDICTS[ruling.verdict] };
}

/** The server knows only the uploaded text, so its line numbers are traced back through `policy`. */
export function fromRuling(ruling: WireRuling, policy: Policy): Ruling {
  const verdict = VERDICTS.get(ruling.verdict);
  if (!verdict)
    throw new EngineError("internal", `The engine answered with the unknown verdict ${ruling.verdict}.`);
  const locate = ({ file, line }: Rule): RuleLocation =>
    file === undefined ? policy.locate(line) : { file, line };
  const reasons = ruling.reasons.map(({ code, message, rule, causes, allowRules }) =>
    withoutUnset<Reason>({
      code,
      message,
      rule: rule && locate(rule),
      causes:
        causes.length > 0
          ? causes.map(({ node, tool, path }) => withoutUnset({ node, tool, path }))
          : undefined,
      allowRules: code === "not_allowlisted" ? allowRules.map(locate) : undefined,
    }),
  );
  const { suggestions, transforms, passthrough } = ruling;
  const origins = ruling.origins.map(
    (origin) => withoutUnset({ ...origin, $typeName: undefined, $unknown: undefined }) as Origin,
  );
  return { verdict, reasons, suggestions, transforms, passthrough, ...(origins.length > 0 && { origins }) };
}

const REASON_TYPES = new Map<string, DenialReasonType>([
  ["not_authenticated", DenialReasonType.NOT_AUTHENTICATED],
  ["denylisted", DenialReasonType.DENYLISTED],
  ["not_allowlisted", DenialReasonType.NOT_ALLOWLISTED],
  ["ask", DenialReasonType.ASK],
]);
const REASON_CODES = new Map([...REASON_TYPES].map(([code, type]) => [type, code]));

function describe(action: Action): string {
  if (action.kind === "tool") return `Tool call: ${action.name}`;
  return action.kind === "http" ? `HTTP request: ${action.url}` : `Message from: ${action.agent}`;
}

export function toTrace(
  action: Action,
  ruling: Ruling,
): MessageInitShape<typeof DenialTraceSchema> | undefined {
  if (ruling.verdict === "allow") return undefined;
  return {
    actionDescription: describe(action),
    reasons: ruling.reasons.map(({ code, message, rule }) => ({
      reasonType: REASON_TYPES.get(code) ?? DenialReasonType.DENYLISTED,
      details: message,
      sourceLocation: rule && `${rule.file ?? "policy"}:${rule.line}`,
    })),
    suggestedFixes: ruling.suggestions,
  };
}

export function fromTrace(
  authorized: boolean,
  trace: DenialTrace | undefined,
  transforms: string[],
  passthrough: boolean,
): Ruling {
  if (authorized) return { verdict: "allow", reasons: [], suggestions: [], transforms, passthrough };
  const reasons = (trace?.reasons ?? []).map(({ reasonType, details }): Reason => {
    if (reasonType === DenialReasonType.SYNC_TIMEOUT) {
      throw new EngineError("deadline_exceeded", `The engine could not decide in time: ${details}`);
    }
    return { code: REASON_CODES.get(reasonType) ?? "denylisted", message: details };
  });
  const asks = reasons.length > 0 && reasons.every(({ code }) => code === "ask");
  return {
    verdict: asks ? "ask" : "deny",
    reasons,
    suggestions: trace?.suggestedFixes ?? [],
    transforms,
    passthrough,
  };
}
