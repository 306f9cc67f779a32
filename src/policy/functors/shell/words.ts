import type { Word, WordPart } from "unbash";
import { trimEnd } from "../url.js";

/** The values of the loop variables in scope. */
export type Variables = ReadonlyMap<string, string>;

/** Stands for the exit status, whose digits name nothing. */
const STATUS = "0";
const MAX_ALTERNATIVES = 64;

function variableIn(part: WordPart, variables: Variables): string | undefined {
  if (part.text === "$?") return STATUS;
  return variables.get(/^\$(\w+)$|^\$\{(\w+)\}$/.exec(part.text)?.slice(1).join("") ?? "");
}

/**
 * The text of `$(cat <<'EOF' ... EOF)`, in which models write commit messages. Older shells look for the closing
 * bracket inside the text too, so its brackets must be plain pairs.
 */
function hereDocumentIn({ text }: WordPart): string | undefined {
  const [, delimiter, body] = /^\$\(cat << ?'(\w+)'\n([^]*)\n\1\n *\)$/.exec(text) ?? [];
  if (body === undefined || `\n${body}`.includes(`\n${delimiter}`)) return undefined;
  return /[()\\]/.test(body.replace(/\((?:#\d+|[\w ,.:/-]*)\)/g, "")) ? undefined : trimEnd(body, "\n");
}

/** The text of parts that are not split into words, as between double quotes. Undefined if only running tells. */
export function quotedText(parts: readonly WordPart[], variables: Variables): string | undefined {
  const texts = parts.map((part) =>
    part.type === "Literal" ? part.value : (variableIn(part, variables) ?? hereDocumentIn(part)),
  );
  return texts.includes(undefined) ? undefined : texts.join("");
}

function alternativesOf(part: WordPart, variables: Variables): (string | undefined)[] {
  switch (part.type) {
    case "Literal":
    case "SingleQuoted":
      return [part.value];
    case "Glob":
      return [/^[\w*?[\]!^.-]+$/.test(part.text) ? part.text : undefined];
    case "DoubleQuoted":
      return [quotedText(part.parts, variables)];
    case "BraceExpansion":
      return /^\{[\w./,-]+\}$/.test(part.text) && part.text.includes(",")
        ? part.text.slice(1, -1).split(",")
        : [undefined];
    case "SimpleExpansion":
    case "ParameterExpansion": {
      const value = variableIn(part, variables);
      return [value !== undefined && /^\S+$/.test(value) ? value : undefined];
    }
    default:
      // Even `$'...'`: a POSIX shell ends it at another quote than Bash does.
      return [undefined];
  }
}

/** The arguments that a word becomes, with its wildcards kept. Undefined if only running the command tells. */
export function expand(word: Word, variables: Variables): string[] | undefined {
  const { parts } = word;
  if (parts === undefined) return [word.value];
  let values = [""];
  for (const part of parts) {
    const alternatives = alternativesOf(part, variables);
    if (alternatives.includes(undefined) || values.length * alternatives.length > MAX_ALTERNATIVES)
      return undefined;
    values = values.flatMap((start) => alternatives.map((end) => start + end));
  }
  // Bash drops an empty alternative, and a wildcard in an option's name could match any option.
  const hasWildcard = parts.some(({ type }) => type === "Glob");
  const isUnsure = (value: string): boolean =>
    (value === "" && values.length > 1) || (hasWildcard && /^-[^=*?[]*[*?[]/.test(value));
  return values.some(isUnsure) ? undefined : values;
}
