/** With no space, quote or `@`, an id cannot hold a sentence, markup or an e-mail address. */
export const ID_PUNCTUATION = "-_.:/#";

const ID_CHARACTER = /^[\w.:/#-]$/;
const TOKEN = /\[(?:\\.|[^\\\]])*\]|\\.|\(\?:|\{\d+(?:,\d*)?\}\??|[*+?]\??|./gs;
const QUANTIFIER = /^(?:[*+?]|\{(\d+)(,?)(\d*)\})/;

/** Whether a class, an escape or a literal matches nothing but id characters. */
function matchesOnlyIdCharacters(atom: string): boolean {
  if (atom.length === 1) return atom !== "." && ID_CHARACTER.test(atom);
  if (!/^[[\\]/.test(atom)) return false;
  // Left out: negated classes, back references, and every way to name a character beyond ASCII.
  if (!/^(?!\[\^)(?:\\[dw\W]|[ -[\]-~])+$/.test(atom) || /[^ -~]/.test(atom)) return false;
  const matcher = new RegExp(atom);
  const ascii = Array.from({ length: 128 }, (_, code) => String.fromCharCode(code));
  return ascii.every((character) => ID_CHARACTER.test(character) || !matcher.test(character));
}

function mostRepeats(token: string | undefined): number | undefined {
  const match = QUANTIFIER.exec(token ?? "");
  if (!match) return undefined;
  const [quantifier, least, comma, most] = match;
  if (least === undefined) return quantifier === "?" ? 1 : Infinity;
  return comma ? Number(most || Infinity) : Number(least);
}

/**
 * The length of the longest string that a regular expression accepts, which may be infinite. Undefined unless
 * it is anchored at both ends, accepts only id characters, and uses only syntax that this reader knows.
 */
export function longestId(pattern: string): number | undefined {
  const tokens = pattern.match(TOKEN) ?? ([] as string[]);
  if (tokens.shift() !== "^" || tokens.pop() !== "$") return undefined;
  let position = 0;
  // NaN stands for "not an id", and survives the arithmetic.
  const sequence = (): number => {
    let length = 0;
    for (let token = tokens[position]; token && token !== "|" && token !== ")"; token = tokens[position]) {
      position++;
      const atom =
        token === "(" || token === "(?:" ? group() : matchesOnlyIdCharacters(token) ? 1 : Number.NaN;
      const repeats = mostRepeats(tokens[position]);
      if (repeats !== undefined) position++;
      length += atom * (repeats ?? 1);
    }
    return length;
  };
  const group = (): number => {
    let longest = sequence();
    while (tokens[position] === "|") {
      position++;
      longest = Math.max(longest, sequence());
    }
    return tokens[position++] === ")" ? longest : Number.NaN;
  };
  // Stops at a `|` outside any group, which would leave each side anchored at one end only.
  const length = sequence();
  return position === tokens.length && !Number.isNaN(length) ? length : undefined;
}
