import { readable } from "./json-text.js";

const TAG_BASE = 0xe0000;
const TAG = /[\u{e0000}-\u{e007f}]/gu;
const MAX_DECODED = 120;

const asTags = (ascii: string): string =>
  Array.from(ascii, (letter) => String.fromCodePoint(TAG_BASE + letter.charCodeAt(0))).join("");

/** The three flag emoji that are spelled with tags. */
const FLAG = new RegExp(`\u{1f3f4}(?:${["gbeng", "gbsct", "gbwls"].map(asTags).join("|")})\u{e007f}`, "gu");
/** Emoji sequences, and scripts such as Persian and Devanagari, need a joiner or a word break between letters. */
const HONEST_JOINER =
  /(?<=\p{Extended_Pictographic}(?:\ufe0f|\p{Emoji_Modifier})?)\u200d(?=\p{Extended_Pictographic})|(?<=[\u0600-\u0dff\u1000-\u109f\u1780-\u18af])[\u200c\u200d]|(?<=[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff])\u200b/gu;
const ZERO_WIDTH = String.raw`[\u180e\u200b-\u200d\u2060-\u2064\ufeff]`;

/** Gravest first. Class 2 can hide or reorder a message; class 1 can only split a word. */
const FINDINGS = [
  { severity: 2, name: "tag characters", pattern: TAG },
  { severity: 2, name: "bidirectional controls", pattern: /[\u202a-\u202e\u2066-\u2069]/gu },
  { severity: 2, name: "runs of variation selectors", pattern: /\p{Variation_Selector}{2,}/gu },
  {
    severity: 2,
    name: "runs of zero-width characters",
    pattern: new RegExp(String.raw`(?:${ZERO_WIDTH}|[\u200e\u200f]){3,}`, "gu"),
  },
  { severity: 1, name: "zero-width characters", pattern: new RegExp(ZERO_WIDTH, "gu") },
];

function withoutHonestUses(text: string): string {
  return readable(text)
    .replace(/^\ufeff/, "")
    .replace(FLAG, "")
    .replace(HONEST_JOINER, "");
}

export function hasUnicodeTags(text: string): boolean {
  return readable(text).search(TAG) !== -1;
}

/** The printable ASCII that the tags spell. */
export function decodeUnicodeTags(text: string): string {
  let decoded = "";
  for (const [tag] of readable(text).matchAll(/[\u{e0020}-\u{e007e}]/gu)) {
    decoded += String.fromCharCode((tag.codePointAt(0) ?? 0) - TAG_BASE);
    if (decoded.length === MAX_DECODED) break;
  }
  return decoded;
}

export function deceptiveUnicodeClass(text: string): number {
  const suspect = withoutHonestUses(text);
  return FINDINGS.find(({ pattern }) => suspect.search(pattern) !== -1)?.severity ?? 0;
}

/** Names and counts only. The summary may reach the model in a denial, so it never repeats the hidden text. */
export function deceptiveUnicodeSummary(text: string): string {
  let suspect = withoutHonestUses(text);
  const parts: string[] = [];
  for (const { name, pattern } of FINDINGS) {
    const count = suspect.match(pattern)?.length;
    if (count !== undefined) parts.push(`${name}: ${count}`);
    suspect = suspect.replace(pattern, " ");
  }
  return parts.join(", ");
}
