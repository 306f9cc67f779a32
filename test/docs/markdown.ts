import { readdirSync, readFileSync } from "node:fs";
import { fromRoot } from "../support/processes.js";

const FENCED = /^( *)```(\w*) ?([^\n]*)\n([^]*?)^\1```$/gm;

/** The manual's pages, as paths from the root of the checkout. */
export const PAGES = [
  "README.md",
  ...["docs", "examples", "src"].flatMap((folder) =>
    readdirSync(fromRoot(folder), { recursive: true, encoding: "utf8" })
      .filter((name) => name.endsWith(".md"))
      .map((name) => `${folder}/${name}`),
  ),
];

const textOf = (page: string) => readFileSync(fromRoot(page), "utf8");

/** A page's code blocks. `line` is that of the opening fence, and `file` what follows the language there. */
export function blocksOf(page: string) {
  const text = textOf(page);
  return [...text.matchAll(FENCED)].map(({ index, 2: language, 3: file, 4: code }) => {
    return { page, line: text.slice(0, index).split("\n").length, language, file: file || undefined, code };
  });
}

export const samplesOf = (page: string, language: string) =>
  blocksOf(page).filter((block) => block.language === language);

const proseOf = (page: string) => textOf(page).replace(FENCED, "");

export function linksOf(page: string) {
  const prose = proseOf(page).replace(/`[^`\n]*`/g, "code");
  return [...prose.matchAll(/\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: (\S+)/gm)].map(
    (match) => match[1] ?? match[2],
  );
}

/** The anchors that GitHub gives to the page's headings. */
export function anchorsOf(page: string) {
  return [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, "")
      .replaceAll(" ", "-"),
  );
}
