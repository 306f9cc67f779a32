/** The readers of what outsiders and models write. */

import assert from "node:assert/strict";
import { compilePolicy, definePolicy } from "forebear";
import { Unreadable } from "../../src/datalog/values.js";
import { EXTRA_FUNCTORS, FUNCTORS, GENERATORS } from "../../src/policy/functors/index.js";
import { PATTERN } from "../../src/policy/functors/json-path.js";
import { JSON_TEXT, parseValid } from "../../src/policy/functors/json-text.js";
import { carriedUrls } from "../../src/policy/functors/links.js";
import { Prose } from "../../src/policy/functors/prose.js";
import { shellFindings } from "../../src/policy/functors/shell/findings.js";
import { urlHost, urlHostname } from "../../src/policy/functors/url.js";
import { yamlToJson } from "../../src/policy/functors/yaml-text.js";
import type { Random } from "../datalog/random.js";
import { call, Harness } from "../policy/harness.js";
import { attempt, textOf, wordsOf } from "./generate.js";

const DATA = [
  ...wordsOf(String.raw`{ } [ ] , : " "a" "url": {"a": 1 -1e999 null NaN \ \u00e9 ' &a *a ! | # ---`),
  "a: ",
  "- ",
  "? ",
  "\n  ",
];
const PATH = wordsOf(`a url . * [*] [0] [ ] ['a'] ' "`);
const LINK =
  wordsOf(String.raw`https:// http: // www. a acme.example .com .py . .. / \ @ : :80 ? # = & % %2F %25 aHR0c
  ( ) [ ] ]( < > | ' " _ - , 1 。 ） 看 é ${"`"}`);
const SHELL = [
  ...wordsOf(String.raw`; && || | & ( ) { } $( ${"` ${"} $a ' " \ > < << <<'EOF' EOF # * {a,b} .. / a=1`),
  ..."ls |cat |cd a|sh -c |env |for a in b; do |done|if |then |fi|find -exec |git |sed |awk |xargs ".split(
    "|",
  ),
];

const isUnreadable = (error: Error): boolean => error instanceof Unreadable;

/** Calls a functor or generator as the evaluator does. */
const applied = (parameters: readonly any[], apply: any, texts: string[]): unknown =>
  apply(
    ...parameters.map((type, index) =>
      type === "unsigned"
        ? 0
        : (type.parse?.(texts[index] ?? "a") ?? (type.parse ? undefined : (texts[index] ?? "a"))),
    ),
  );

/** Any text can be read by any well-formed path, and valid JSON is read as `JSON.parse` reads it. */
export function jsonPaths(random: Random): string {
  const [text, path] = [textOf(random, DATA), textOf(random, PATH, 200).slice(0, random.below(200))];
  const valid = parseValid(text);
  if (valid !== undefined && text.length < 1000) assert.deepEqual(JSON_TEXT.parse(text), JSON.parse(text));
  for (const [name, { parameters, call }] of Object.entries(FUNCTORS))
    if (name.startsWith("json_")) applied(parameters, call, [text, path]);
  const outcome = attempt(
    () => (PATTERN.parse(path), "read"),
    ({ message }) => message.includes("is not a path"),
  );
  for (const [name, { inputs, rows }] of Object.entries(GENERATORS))
    if (name.startsWith("Json")) applied(inputs, rows, [text, outcome === "read" ? path : ""]);
  return outcome;
}

export function yaml(random: Random): string {
  return attempt(() => {
    const json = yamlToJson(textOf(random, DATA, 20_000));
    if (json !== "") JSON.parse(json);
    return json === "" ? "invalid" : "read";
  }, isUnreadable);
}

/** No text around a link hides it, and a host that counts as unambiguous is the one that `fetch` would contact. */
export function links(random: Random): string {
  const [before, after] = [textOf(random, LINK), textOf(random, LINK)];
  return attempt(() => {
    const host = urlHostname(before);
    if (host !== "") assert.equal(urlHost(before.trim()), host);
    const prose = new Prose(`${before}https://evil.sh/x${after}`);
    const urls = prose.links.flatMap(([form, link]) => (form === "url" ? [link] : []));
    for (const url of urls.slice(0, 20)) assert(prose.hasUrl(url), url);
    const leadsThere = (url: string): boolean => ["evil.sh", ""].includes(urlHostname(url));
    assert(
      urls.some((url) => url.includes("evil.sh") && (leadsThere(url) || carriedUrls(url).some(leadsThere))),
      "the link is hidden",
    );
    assert(new Prose(`${before} eve@evil.sh ${after}`).emails.has("eve@evil.sh"), "the address is hidden");
    return "found";
  }, isUnreadable);
}

/** Every functor and generator that reads plain text gives an answer, or says that the text is unreadable. */
export function functors(random: Random): string {
  const texts = [textOf(random, LINK), textOf(random, LINK)];
  const readers = [
    ...Object.values({ ...FUNCTORS, ...EXTRA_FUNCTORS }).map(
      ({ parameters, call }) => [parameters, call] as const,
    ),
    ...Object.values(GENERATORS).map(({ inputs, rows }) => [inputs, rows] as const),
  ].filter(([[first]]) => first !== JSON_TEXT && first !== EXTRA_FUNCTORS.yaml_to_json.parameters[0]);
  return attempt(
    () => (readers.forEach(([parameters, apply]) => applied(parameters, apply, texts)), "read"),
    isUnreadable,
  );
}

/** The commands are only judged, never run. Nothing that follows a risky one hides it. */
export function shell(random: Random): string {
  const command = textOf(random, SHELL, 50_000);
  const risks = (text: string) =>
    shellFindings(text).filter(([kind]) => !["path", "writes", "runs"].includes(kind));
  assert(risks(`rm a\n${command}`).length > 0);
  return risks(command)[0]?.[0] ?? "harmless";
}

const POLICIES = [
  definePolicy({
    ownDomains: ["acme.example"],
    tools: {
      read: {
        effect: "read",
        sensitive: true,
        level: "secret",
        directory: { url: true, email: true, account: "url" },
      },
      act: {
        effect: "action",
        arguments: {
          url: { destination: "url", readFirst: [{ tool: "read", argument: "url" }] },
          to: { from: "account", notAuthor: { tool: "read", argument: "url", field: "a" } },
        },
      },
    },
  }),
  compilePolicy(`#include "forebear/coding.dl"
    OwnDomain("acme.example"). Workspace("/work").
    Reads("read"). AppField("read", "url", "url"). AuthorField("read", "[*]", "a", "").
    Acts("act"). Authority("act", "url", "url"). Authority("act", "to", "email"). Authority("act", "body", "shell").`),
];

/** Whatever a result and a call hold, the shipped policies give a verdict. */
export function results(random: Random): string {
  const session = new Harness(random.pick(POLICIES));
  const result = session.result("read", textOf(random, random.pick([LINK, DATA]), 20_000));
  const [url, to, body] = random.some(3, 3, () => textOf(random, LINK, 20_000));
  return session.check(call("act", { url, to, body }), session.request(result)).verdict;
}
