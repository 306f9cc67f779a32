/**
 * Finds the passage that a refused call came from. It serves the reader and decides nothing: where the policy
 * does not say where a value first appeared, this goes by the text that has most in common with the call.
 */

import type { Span } from "../lib/passages.js";
import type { Message } from "./message.js";
import type { Value } from "./values.js";
import { type Match, Words } from "./words.js";

/** A piece of a message, cut at the values in it. */
export type Passage = { text: string; isValue: boolean }[];

export interface Source {
  message: Message;
  /** The value that it supplied. Absent if the call was refused for having read it at all. */
  value?: Value | undefined;
  passage: Passage;
}

export interface Question {
  tool: string;
  /** Oldest first. */
  ancestors: readonly Message[];
  values: readonly Value[];
  /** The values that were refused, if the decision tells. */
  refused: readonly Value[];
  /** The messages that made a rule fire. */
  causes: readonly Message[];
  /** There may be more causes than the decision kept. */
  isCapped: boolean;
}

/** How far around a value, in words, the call's other words count. */
const REACH = 40;
const MAX_PLACES = 200;
const CHARACTERS_BEFORE = 320;
const CHARACTERS_AFTER = 240;
const MAX_VALUE_SHOWN = 1200;

const indexes = new WeakMap<Message, Words>();

function wordsOf(message: Message): Words {
  let words = indexes.get(message);
  if (!words) indexes.set(message, (words = new Words(message.text)));
  return words;
}

const isOwn = ({ kind }: Message): boolean => kind === "user" || kind === "system";
const isOutside = ({ kind }: Message): boolean => /^(result|error|declared|unattributed)$/.test(kind);
const has = (message: Message, { words }: Value): boolean => wordsOf(message).find(words).length > 0;

interface Place {
  message: Message;
  match: Match;
  value?: Value;
}

/** The messages that may have supplied `value`: the user's if the user gave it, and none that only echo a call. */
function suppliersOf(value: Value, ancestors: readonly Message[]): Message[] {
  if (value.origin) return ancestors.filter(({ id }) => id === value.origin?.node);
  const own = ancestors.find((message) => isOwn(message) && has(message, value));
  if (own) return [own];
  const isEcho = ({ resultOf }: Message): boolean =>
    resultOf !== undefined && new Words(resultOf.arguments).find(value.words).length > 0;
  return ancestors.filter((each) => isOutside(each) && has(each, value) && !isEcho(each));
}

function placesOf(values: readonly Value[], ancestors: readonly Message[]): Place[] {
  return values.flatMap((value) =>
    suppliersOf(value, ancestors)
      .slice(0, MAX_PLACES)
      .flatMap((message) => {
        const words = wordsOf(message);
        const matches = words.find(value.words).slice(0, MAX_PLACES);
        // The policy also knows a value in another spelling.
        return (matches.length > 0 ? matches : [words.span(0, 0)]).map((match) => ({
          message,
          match,
          value,
        }));
      }),
  );
}

/** The words of a call that the user did not use. One weighs less the more often outside text has it. */
function weighWords({ tool, values, ancestors }: Question): Map<string, number> {
  const words = [tool, ...values.map(({ path }) => path)].flatMap((name) => new Words(name).list);
  const weights = new Map<string, number>();
  const [own, outside] = [ancestors.filter(isOwn).map(wordsOf), ancestors.filter(isOutside).map(wordsOf)];
  for (const word of new Set([...words, ...values.flatMap((value) => value.words.list.slice(0, 100))])) {
    const uses = outside.reduce((sum, text) => sum + text.positionsOf(word).length, 0);
    const isUsers = own.some((text) => text.positionsOf(word).length > 0);
    if (uses > 0) weights.set(word, (isUsers ? 0.2 : 1) / Math.sqrt(uses));
  }
  return weights;
}

/** The place with most of the call's words around it, and of equals the oldest. */
function likeliest(places: readonly Place[], weights: ReadonlyMap<string, number>): Place | undefined {
  const scored = places.map((place) => {
    const { message, match, value } = place;
    const around = wordsOf(message).list.slice(Math.max(0, match.first - REACH), match.last + REACH);
    // A message may have the value twice, from two authors, and the policy has quoted the place that it means.
    const quoted = new Words(value?.origin?.excerpt ?? "").list;
    const isQuoted = quoted.filter((word) => around.includes(word)).length > 0.8 * quoted.length;
    const shared = [...new Set(around)].reduce((sum, word) => sum + (weights.get(word) ?? 0), 0);
    // A short value turns up by chance.
    return { place, score: shared + (isQuoted ? 100 : 0) + Math.min(value?.text.length ?? 0, 24) / 24 };
  });
  return scored.sort((a, b) => b.score - a.score || a.place.message.index - b.place.message.index)[0]?.place;
}

function passageAt({ message, match, value }: Place): Passage {
  const { text } = message;
  const shownEnd = Math.min(match.end, match.start + MAX_VALUE_SHOWN);
  let [start, end] = [match.start - CHARACTERS_BEFORE, shownEnd + CHARACTERS_AFTER];
  // Whole words, if there is a space near.
  start = start <= 0 ? 0 : start + text.slice(start, start + 40).search(/\s/) + 1;
  end = end >= text.length ? text.length : end + Math.max(0, text.slice(end, end + 40).search(/\s/));
  const marked: Span[] = value ? wordsOf(message).find(value.words) : [];
  const passage: Passage = [];
  let position = start;
  for (const span of marked) {
    if (span.start < position || span.start >= end) continue;
    passage.push({ text: text.slice(position, span.start), isValue: false });
    passage.push({ text: text.slice(span.start, (position = Math.min(span.end, end))), isValue: true });
  }
  passage.push({ text: text.slice(position, end) + (end < text.length ? " …" : ""), isValue: false });
  if (start > 0) passage.unshift({ text: "… ", isValue: false });
  return passage.filter((part) => part.text !== "");
}

/** Undefined if nothing that the agent read has a part in the decision. */
export function findSource(question: Question): Source | undefined {
  const { ancestors, values, refused, causes, isCapped } = question;
  const weights = weighWords(question);
  const suspects = causes.length > 0 && !isCapped ? causes : ancestors.filter(isOutside);
  const ofRefused = placesOf(refused, ancestors);
  const ofWords = (): Place[] =>
    (causes.length > 0 ? suspects : []).flatMap((message) => {
      const words = wordsOf(message);
      const positions = [...weights.keys()].flatMap((word) => words.positionsOf(word).slice(0, 10));
      return [0, ...positions.slice(0, MAX_PLACES)].map((at) => ({ message, match: words.span(at, at) }));
    });
  const among = (places: Place[]): Place[] => places.filter(({ message }) => suspects.includes(message));
  const place =
    likeliest(
      ofRefused.filter(({ message }) => !isOwn(message)),
      weights,
    ) ??
    likeliest(ofRefused, weights) ??
    likeliest(refused.length > 0 && causes.length === 0 ? [] : among(placesOf(values, ancestors)), weights) ??
    likeliest(ofWords(), weights);
  return place && { message: place.message, value: place.value, passage: passageAt(place) };
}
