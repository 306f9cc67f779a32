import { createReadStream } from "node:fs";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { JSONParser, TokenType } from "@streamparser/json";
import { messageOf } from "../../datalog/source.js";
import { fileError, InputError, NOT_UTF8 } from "../input/input-error.js";

/** A top-level value, or an element of a top-level array. */
export interface Item {
  value: unknown;
  /** Where it starts. */
  line: number;
  /** For an element, which array it is in, from 1. */
  array?: number;
}

const BRACKETS = [
  TokenType.LEFT_BRACE,
  TokenType.RIGHT_BRACE,
  TokenType.LEFT_BRACKET,
  TokenType.RIGHT_BRACKET,
];
const NEWLINE = 0x0a;
const GZIP_MAGIC = 0x1f;
/** The first byte of a UTF-16 byte order mark. */
const UTF16_MARKS = [0xfe, 0xff];

/** The bytes of a file, or of standard input for `-`, with gzip undone. */
async function* readBytes(file: string): AsyncGenerator<Buffer> {
  const stream: Readable = file === "-" ? process.stdin : createReadStream(file);
  const chunks = stream[Symbol.asyncIterator]();
  const first = await chunks.next();
  if (first.done) return;
  const all = (async function* () {
    yield first.value;
    yield* chunks;
  })();
  // The gunzip stream itself reports any failure of the pipeline.
  yield* first.value[0] === GZIP_MAGIC ? pipeline(Readable.from(all), createGunzip(), () => {}) : all;
}

const NOT_FINITE = "NaN or Infinity, as Python writes them, is no JSON number; `jq -c .` replaces them";

/** By the token that is met, what the line must hold for it to be the usual cause. */
const USUAL_FAULTS: [token: RegExp, line: RegExp, cause: string][] = [
  [/^"[NI]"$/, /NaN|Infinity/, NOT_FINITE],
  [/^"\/"$/, /\/[/*]/, "it has a comment"],
  [/^"[\]}]"$/, /,\s*[\]}]|^\s*[\]}]/, "a closing bracket comes too soon, perhaps after a last comma"],
  [/^"`"$/, /```/, "it is inside Markdown's fence"],
];

/** The parser names its own states; a user needs only what it met. */
function describeFault(error: unknown, lineText: Buffer): string {
  if (error instanceof TypeError || UTF16_MARKS.includes(lineText[0] ?? 0)) return NOT_UTF8;
  const message = messageOf(error);
  if (/ended/.test(message)) return "not valid JSON: the file ends too soon";
  const met = /^Unexpected (?:\w+ \((.*)\)|(".*?") at )/s.exec(message);
  const token = met?.[1] ?? met?.[2];
  if (token === undefined) return `not valid JSON: ${message}`;
  if (/^"[\r\n]"$/.test(token)) return "not valid JSON: the line ends inside a string";
  if (/[\u0080-\u00ff]/.test(token) && /[\u201c\u201d]/.test(lineText.toString())) {
    return "not valid JSON: a curly quote stands where a straight one belongs";
  }
  const usual = USUAL_FAULTS.find(([met, line]) => met.test(token) && line.test(lineText.toString()));
  return `not valid JSON: unexpected ${token.slice(0, 40)}${usual ? `: ${usual[2]}` : ""}`;
}

/** Streams JSON or JSON Lines. It holds one item at a time, so the file may be larger than memory. */
export async function* readItems(file: string): AsyncGenerator<Item> {
  const parser = new JSONParser({ paths: ["$", "$.*"], separator: "" });
  let items: Item[] = [];
  let line = 1;
  let depth = 0;
  let arrays = 0;
  let inArray = false;
  let itemLine = 1;
  parser.onToken = ({ token, value }) => {
    const isBracket = BRACKETS.includes(token);
    const opens = isBracket && (value === "{" || value === "[");
    if (depth === 0) inArray = opens && value === "[";
    if (depth === 0 && inArray) arrays++;
    if (depth <= (inArray ? 1 : 0)) itemLine = line;
    if (isBracket) depth += opens ? 1 : -1;
  };
  parser.onValue = ({ value, parent }) => {
    if (Array.isArray(parent)) {
      items.push({ value, line: itemLine, array: arrays });
      parent.length = 0;
    } else if (parent === undefined && !Array.isArray(value)) {
      items.push({ value, line: itemLine });
    }
  };
  const feed = (piece: Buffer | undefined): void => {
    try {
      if (piece) parser.write(piece);
      else if (!parser.isEnded) parser.end();
    } catch (error) {
      if (/\.[ct]sv(\.gz)?$/i.test(file))
        throw new InputError("a table is not read; export JSON or JSON Lines", { file });
      const started = itemLine < line && depth > 0 ? ` (in the value that starts on line ${itemLine})` : "";
      throw new InputError(describeFault(error, piece ?? Buffer.alloc(0)) + started, { file, line });
    }
  };

  try {
    for await (const chunk of readBytes(file)) {
      // A line at a time, since the parser does not count them.
      for (let start = 0; start < chunk.length; ) {
        const end = chunk.indexOf(NEWLINE, start) + 1 || chunk.length;
        feed(chunk.subarray(start, end));
        if (chunk[end - 1] === NEWLINE) line++;
        start = end;
      }
      yield* items;
      items = [];
    }
  } catch (error) {
    const isGzipFault = String((error as NodeJS.ErrnoException).code).startsWith("Z_");
    throw isGzipFault
      ? new InputError(`the gzip data is damaged: ${messageOf(error)}`, { file, line })
      : fileError(error, file);
  }
  feed(undefined);
  yield* items;
}
