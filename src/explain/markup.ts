import { safeLines } from "../lib/terminal-text.js";

/** Text that is HTML already. Only `markup` and the page's own style and script make one. */
export class Markup {
  readonly source: string;

  constructor(source: string) {
    this.source = source;
  }
}

type Part = Markup | string | number | false | undefined | readonly Part[];

function insert(part: Part): string {
  if (part instanceof Markup) return part.source;
  if (typeof part === "object") return part.map(insert).join("");
  if (part === false || part === undefined) return "";
  // Characters that hide or reorder text are spelled out: they are how injected text escapes notice.
  return safeLines(String(part).replaceAll("\r\n", "\n")).replace(
    /[&<>"']/g,
    (sign) => `&#${sign.charCodeAt(0)};`,
  );
}

/** Escapes every value that is not itself markup. The template's own line breaks and indentation are dropped. */
export function markup(template: TemplateStringsArray, ...parts: readonly Part[]): Markup {
  return new Markup(template.map((text, at) => text.replace(/\n\s*/g, "") + insert(parts[at])).join(""));
}
