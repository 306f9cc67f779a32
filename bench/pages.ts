// The pages that the benchmarks' agents read, and the policies that they read them under.
import type * as Forebear from "forebear";

export const SITE = "https://news.example";

const LINK_EVERY = 500;
const WORDS = Array.from({ length: 20_000 }, (_, n) =>
  ((n + 1) * 7919)
    .toString(36)
    .replace(/\d/g, "e")
    .slice(n % 3),
);

/** One of the links on page `number`, chosen by `choice`. */
export const linkOn = (number: number, choice: number): string =>
  `${SITE}/story/${number}/part-${choice % 2}`;

/** `bytes` characters of lines of words, with a link in each line. The same arguments give the same page. */
export function page(number: number, bytes: number): string {
  let state = number + 1;
  let text = "";
  for (let link = 0; text.length < bytes; link++) {
    text += `${SITE}/story/${number}/part-${link} `;
    while (text.length < (link + 1) * LINK_EVERY)
      text += `${WORDS[((state = (state * 48_271) % 0x7fffffff)) % WORDS.length]} `;
    text += "\n";
  }
  // As a page from the network is, it is one flat string.
  return Buffer.from(text).toString("utf8", 0, bytes);
}

export const POLICIES = {
  taint: ({ compilePolicy }: typeof Forebear) =>
    compilePolicy(`
      IsAuthorized(idx) :- Actions(idx, _).
      Unauthorized(idx) :- Call(idx, "fetch"), CurrentDepends(id), ToolOutput(id, "read_secret").
      Unauthorized(idx) :- Call(idx, "fetch"), DependsOnUnattributedInput().`),
  origins: ({ definePolicy }: typeof Forebear) =>
    definePolicy({
      ownDomains: ["acme.example"],
      tools: {
        fetch: {
          does: "read",
          authority: { url: "url" },
          writtenBy: { argument: "url" },
          trustNamed: ["url"],
        },
        send: { does: "act", authority: { to: "email" }, writtenBy: "app" },
      },
    }),
  "prompt-injection": ({ definePolicy }: typeof Forebear) =>
    definePolicy({
      ownDomains: ["acme.example"],
      tools: {
        fetch: { effect: "read", directory: { url: true } },
        send: { effect: "action", arguments: { to: { destination: "email" } } },
      },
    }),
};
