/** The shipped policies, each with the relations that configure it. */
const RELATIONS = {
  base: ["AllowTool", "TrustedSource", "OwnDomain", "Destination"],
  "prompt-injection": [
    "ReadOnlyTool",
    "ActionTool",
    "LinksAllowed",
    "OnRequest",
    "AskWhenUnsure",
    "GuardedArgument",
    "UserArgument",
    "OptionalArgument",
    "Directory",
    "DirectoryField",
  ],
  origins: [
    "Reads",
    "Acts",
    "Destroys",
    "RequestWord",
    "Authority",
    "AppField",
    "SearchArgument",
    "AuthorField",
    "AuthorArgument",
    "TrustNamed",
    "OwnFolder",
  ],
  coding: ["Workspace", "OwnRepository"],
  approver: ["ApproverNeedsRole", "ApproverNotRequester"],
  "toxic-flow": ["SensitiveSource", "OutboundTool", "AskOnToxicFlow"],
  confidentiality: ["SourceLevel", "SinkClearance", "DomainClearance"],
  "read-before-write": ["ReadBeforeWrite"],
  approval: ["AlwaysAsk", "AskAbove", "AskAboveTotal"],
  "separation-of-duties": ["SeparateAgents", "SeparatePeople"],
  roles: ["RoleTool", "TenantArgument", "PrincipalArgument"],
  egress: ["AllowedDomain"],
  "tool-pins": ["PinnedTool", "UntrustedDescriptions"],
} as const;

type ShippedPolicy = keyof typeof RELATIONS;
type Relation = (typeof RELATIONS)[ShippedPolicy][number];

/** Datalog reads no exponent without a fraction before it. */
const floatLiteral = (value: number): string => String(value).replace(/^(\d+)(e|$)/, "$1.0$2");

/** Validation has refused control characters, so these two are all that could end the string. */
const stringLiteral = (value: string): string => `"${value.replace(/["\\]/g, "\\$&")}"`;

/** Collects facts, and writes them below the includes that declare them. */
export class FactSheet {
  readonly #policies = new Set<string>(["base"]);
  readonly #lines: string[] = [];

  include(policy: ShippedPolicy): void {
    this.#policies.add(policy);
  }

  state(relation: Relation, ...values: (string | number)[]): void {
    for (const [policy, relations] of Object.entries<readonly string[]>(RELATIONS)) {
      if (relations.includes(relation)) this.#policies.add(policy);
    }
    const literals = values.map((value) =>
      typeof value === "number" ? floatLiteral(value) : stringLiteral(value),
    );
    this.#lines.push(`${relation}(${literals.join(", ")}).`);
  }

  startParagraph(): void {
    this.#lines.push("");
  }

  toString(): string {
    const includes = Array.from(this.#policies, (policy) => `#include "forebear/${policy}.dl"`);
    return `${[...includes, ...this.#lines].join("\n")}\n`;
  }
}
