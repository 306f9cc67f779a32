import { suggestName } from "../../datalog/source.js";
import { PolicyError } from "../../errors.js";
import { PATTERN, withoutOptionalMark } from "../functors/json-path.js";
import { pathWithin } from "../functors/path.js";
import { normalizeHost } from "../functors/url.js";
import {
  type AgentDefinition,
  type ArgumentRules,
  LEVELS,
  type PolicyDefinition,
  type ToolFacts,
  type ToolRules,
} from "./definition.js";

/** Throws unless `value`, found at `at`, is well formed. */
type Check = (value: unknown, at: string) => void;

export function invalid(at: string, problem: string): never {
  throw new PolicyError("type", `Invalid policy definition: ${at} ${problem}`);
}

export function memberPath(at: string, key: string): string {
  return /^\w+$/.test(key) ? `${at}.${key}` : `${at}[${JSON.stringify(key)}]`;
}

const expecting =
  (expected: string, holds: (value: unknown) => boolean): Check =>
  (value, at) => {
    if (!holds(value)) invalid(at, `must be ${expected}.`);
  };

const oneOf = (...choices: readonly unknown[]): Check =>
  expecting(choices.map((choice) => JSON.stringify(choice)).join(" or "), (value) => choices.includes(value));

const flag = oneOf(true, false);
const level = oneOf(...LEVELS);
const text = expecting("a string", (value) => typeof value === "string");
const name = expecting(
  "a string that is not empty and has no control character",
  (value) => typeof value === "string" && /^[^\p{Cc}\p{Cs}]+$/u.test(value),
);
const amount = expecting(
  "a number from 0 to 2^53",
  (value) => typeof value === "number" && value >= 0 && value <= Number.MAX_SAFE_INTEGER,
);
const domain = expecting(
  'a domain such as "example.com", which includes its subdomains',
  (value) => typeof value === "string" && /^[^\s*.]/.test(value) && normalizeHost(value) !== "",
);
const pin = expecting(
  "a pin as toolPins() gives it",
  (value) => typeof value === "string" && /^[\w-]{32}\.[\w-]{32}$/.test(value),
);
const plainObject = expecting(
  "a plain object",
  (value) => Object.prototype.toString.call(value) === "[object Object]",
);

const path: Check = (value, at) => {
  name(value, at);
  try {
    PATTERN.parse(value as string);
  } catch (error) {
    invalid(at, `has a bad path: ${(error as Error).message}.`);
  }
};

const listOf =
  (element: Check, { mayBeEmpty = false } = {}): Check =>
  (value, at) => {
    if (!Array.isArray(value)) invalid(at, "must be an array.");
    // An empty list of roles would otherwise state no fact, and so restrict nothing.
    if (value.length === 0 && !mayBeEmpty) invalid(at, "must not be empty.");
    for (const [index, item] of value.entries()) element(item, `${at}[${index}]`);
  };

const recordOf =
  (key: Check, member: Check): Check =>
  (value, at) => {
    plainObject(value, at);
    for (const [field, item] of Object.entries(value as object)) {
      key(field, `the key of ${memberPath(at, field)}`);
      member(item, memberPath(at, field));
    }
  };

const shape =
  <T>(fields: Record<keyof T, Check>, required: readonly (keyof T)[] = []): Check =>
  (value, at) => {
    plainObject(value, at);
    const given = value as Record<string, unknown>;
    const known = Object.keys(fields);
    for (const field of Object.keys(given)) {
      if (!known.includes(field)) invalid(memberPath(at, field), `is no option.${suggestName(field, known)}`);
    }
    for (const [field, check] of Object.entries<Check>(fields)) {
      if (given[field] !== undefined || required.includes(field as keyof T)) {
        check(given[field], memberPath(at, field));
      }
    }
  };

const folder: Check = (value, at) => {
  name(value, at);
  if (!pathWithin(value as string, value as string)) invalid(at, 'must be a folder, such as "/work/app".');
};

const repository: Check = (value, at) => {
  name(value, at);
  if (!/^[\w.-]+\/[\w.-]+$/.test(value as string)) invalid(at, 'must be a name such as "acme/app".');
};

const pathOrAll: Check = (value, at) => value === "" || path(value, at);
const optionalPath: Check = (value, at) => path(withoutOptionalMark(value as string), at);

const WRITERS = {
  app: shape({ app: recordOf(pathOrAll, name), searchedBy: listOf(path) }),
  field: shape({ field: path, records: pathOrAll, only: listOf(path) }),
  argument: shape({ argument: path }),
};

const writer: Check = (value, at) => {
  if (value === "app") return;
  const form = Object.entries(WRITERS).find(
    ([key]) => (value as Record<string, unknown>)?.[key] !== undefined,
  );
  if (!form) invalid(at, 'must be "app", { app }, { field } or { argument }.');
  form[1](value, at);
};

/** Refuses what the types refuse, for callers in JavaScript: a misspelled option must not lift a rule. */
export function validateDefinition(
  definition: AgentDefinition | PolicyDefinition,
  isDescribed: boolean,
): void {
  const tool: Check = (value, at) => {
    name(value, at);
    if (Object.hasOwn(definition.tools, value as string)) return;
    invalid(at, `is not one of the tools.${suggestName(value as string, Object.keys(definition.tools))}`);
  };
  const argumentOf = shape({ tool, argument: path }, ["tool", "argument"]);
  const argumentOptions = {
    destination: oneOf("email", "url"),
    askAbove: amount,
    askAboveTotal: amount,
    boundTo: oneOf("tenant", "principal"),
    readFirst: listOf(argumentOf),
    afterOtherAgent: argumentOf,
    notAuthor: shape({ tool, argument: path, field: path }, ["tool", "argument", "field"]),
  };
  const toolOptions = {
    sensitive: flag,
    outbound: oneOf(true),
    level,
    clearance: level,
    roles: listOf(name),
    approver: shape({ roles: listOf(name), notRequester: flag }),
  };
  const toolFacts = shape<ToolFacts>(
    {
      does: oneOf("read", "act", "destroy"),
      authority: recordOf(optionalPath, name),
      writtenBy: (value, at) => (Array.isArray(value) ? listOf(writer) : writer)(value, at),
      trustNamed: listOf(name),
      requestWords: listOf(name),
      arguments: recordOf(path, shape(argumentOptions)),
      ask: oneOf("always"),
      ...toolOptions,
    },
    ["does"],
  );
  const toolRules = shape<ToolRules>({
    effect: oneOf("read", "action"),
    trusted: flag,
    directory: recordOf(name, (value, at) => value === true || path(value, at)),
    arguments: recordOf(path, shape<ArgumentRules>({ ...argumentOptions, from: name, optional: flag })),
    onRequest: listOf(name),
    linksAllowed: flag,
    ask: oneOf("always", "when-unsure"),
    ...toolOptions,
  });
  const options = {
    ownDomains: listOf(domain, { mayBeEmpty: true }),
    allowedDomains: listOf(domain, { mayBeEmpty: true }),
    domainClearance: recordOf(domain, level),
    toxicFlow: oneOf("deny", "ask"),
    pins: recordOf(name, pin),
    untrustedDescriptions: listOf((value, at) => value === "" || name(value, at)),
    rules: text,
  };
  const ownFolders = listOf(name, { mayBeEmpty: true });
  const ownRepositories = listOf(repository, { mayBeEmpty: true });
  const whole = isDescribed
    ? shape<AgentDefinition>(
        { tools: recordOf(name, toolFacts), ownFolders, workspace: folder, ownRepositories, ...options },
        ["tools"],
      )
    : shape<PolicyDefinition>({ tools: recordOf(name, toolRules), promptInjection: flag, ...options }, [
        "tools",
      ]);
  whole(definition, "definition");
}
