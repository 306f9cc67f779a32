/** What a resume brings into a run besides our approvals: a person's words, or text from anywhere. */

import { fieldsOf, isString } from "../../lib/option-rules.js";
import { textsIn } from "../../provenance/values.js";
import { isCommand } from "../codec/updates.js";
import type { Loop } from "../hooks/shapes.js";
import { isApprovalRequest, isById, pendingInterrupts } from "./approvals.js";

/** Of a longer text that a person has edited, only the new words are theirs. */
const SHORT_VALUE = 100;

const listIn = (value: unknown, key: string): Record<string, unknown>[] =>
  [fieldsOf(value)[key] ?? []].flat().map(fieldsOf);

/** Whether the run only goes on, or is told yes or no. */
export function bringsNoText({ input }: Loop): boolean {
  if (!isCommand(input)) return input === null || input === undefined;
  if (input.update !== undefined || input.goto?.length) return false;
  const isYesOrNo = (answer: unknown): boolean => {
    const { approved, decisions, message } = fieldsOf(answer);
    if (decisions === undefined) return typeof (approved ?? answer ?? true) === "boolean" && !message;
    return listIn(answer, "decisions").every(
      (one) => /^(approve|reject)$/.test(String(one.type)) && !one.message,
    );
  };
  return (isById(input.resume) ? Object.values(input.resume) : [input.resume]).every(isYesOrNo);
}

const valuesIn = (args: unknown): string[] => textsIn(args, (value) => typeof value === "number");

function changesTo(proposed: unknown, edited: unknown): string[] {
  const before = new Set(valuesIn(proposed).flatMap((value) => [value, ...value.split(/\s+/)]));
  const whole = new Set(valuesIn(proposed));
  const newWords = (value: string): string[] => value.split(/\s+/).filter((word) => !before.has(word));
  return valuesIn(edited).flatMap((value) => {
    if (whole.has(value)) return [];
    return value.length <= SHORT_VALUE ? [value] : newWords(value);
  });
}

/**
 * What a person wrote in answer to `humanInTheLoopMiddleware`: each message, and each value that an edit changed.
 * A value that was only left standing is still the model's.
 */
export function typedAnswers(loop: Loop): string {
  const resume = isCommand(loop.input) ? loop.input.resume : undefined;
  const pending = resume === undefined ? [] : pendingInterrupts(loop);
  const answers = pending.flatMap((interrupt) => {
    const actions = isApprovalRequest(interrupt) ? [] : listIn(interrupt.value, "actionRequests");
    const answer = isById(resume) ? resume[interrupt.id as string] : resume;
    return listIn(answer, "decisions")
      .slice(0, actions.length)
      .flatMap(({ type, message, editedAction }, index) => {
        if (type === "edit") return changesTo(actions[index]?.args, fieldsOf(editedAction).args);
        return isString(message) ? [message] : [];
      });
  });
  return answers.join("\n");
}
