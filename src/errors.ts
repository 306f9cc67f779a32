const BRAND = Symbol.for("forebear.error");

/**
 * Base of every error that Forebear throws. `code` is stable; the message is for people.
 *
 * @example
 * if (error instanceof ForebearError) console.error(error.code, error.message);
 */
export class ForebearError<Code extends string = string> extends Error {
  override readonly name: string = "ForebearError";
  readonly code: Code;

  constructor(code: Code, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }

  get [BRAND](): string {
    return this.name;
  }

  /** The `name` of instances. Kept apart from the class name, which a minifier changes. */
  protected static readonly kind: string | undefined = undefined;

  /** Lets `instanceof` hold across two copies of the package in one process. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    // An app's subclass inherits its parent's kind, and must not claim all of that parent's errors.
    if (!Object.hasOwn(this, "kind")) return super[Symbol.hasInstance](value);
    if (typeof value !== "object" || value === null || !(BRAND in value)) return false;
    return this.kind === undefined || value[BRAND] === this.kind;
  }
}

/**
 * The stable `code` of an `InstrumentationError`.
 *
 * @example
 * const misuse: InstrumentationErrorCode[] = ["invalid_options", "no_session"];
 * const isMisuse = error instanceof InstrumentationError && misuse.includes(error.code);
 */
export type InstrumentationErrorCode =
  | "no_session"
  | "session_ended"
  | "session_conflict"
  | "invalid_options"
  | "invalid_arguments"
  | "unguarded_graph"
  | "unguarded_tool"
  | "hidden_input"
  | "unsupported_feature"
  | "unsupported_version"
  | "delegation_too_deep"
  | "late_work";

/**
 * A path that cannot be checked was refused, or the API was misused.
 *
 * @example
 * const lacksSession = error instanceof InstrumentationError && error.code === "no_session";
 */
export class InstrumentationError extends ForebearError<InstrumentationErrorCode> {
  protected static override readonly kind = "InstrumentationError";
  override readonly name = "InstrumentationError";
}

/**
 * A finding at one place in a policy. Lines and columns count from 1.
 *
 * @example
 * const show = ({ file = "policy", line, message }: Diagnostic) => `${file}:${line}: ${message}`;
 * console.warn(policy.warnings.map(show).join("\n"));
 */
export interface Diagnostic {
  severity: "error" | "warning";
  code: string;
  message: string;
  file?: string;
  line: number;
  column: number;
  sourceLine: string;
}

/**
 * The stable `code` of a `PolicyError`.
 *
 * @example
 * const hints: Partial<Record<PolicyErrorCode, string>> = { not_found: "Is the policy file deployed?" };
 * if (error instanceof PolicyError) console.error(hints[error.code] ?? error.message);
 */
export type PolicyErrorCode =
  | "not_found"
  | "syntax"
  | "undeclared"
  | "arity"
  | "type"
  | "ungrounded"
  | "unstratifiable"
  | "redefinition"
  | "unsupported"
  | "include"
  | "limit"
  | "evaluation";

/**
 * A policy cannot be loaded, or failed while it was evaluated.
 *
 * @example
 * if (error instanceof PolicyError) for (const { line, message } of error.diagnostics) console.error(line, message);
 */
export class PolicyError extends ForebearError<PolicyErrorCode> {
  protected static override readonly kind = "PolicyError";
  override readonly name = "PolicyError";
  /** Every error found, in source order. `file`, `line` and `column` repeat the first. */
  readonly diagnostics: readonly Diagnostic[];
  readonly file: string | undefined;
  readonly line: number | undefined;
  readonly column: number | undefined;

  constructor(
    code: PolicyErrorCode,
    message: string,
    options?: ErrorOptions & { diagnostics?: readonly Diagnostic[] },
  ) {
    super(code, message, options);
    this.diagnostics = options?.diagnostics ?? [];
    this.file = this.diagnostics[0]?.file;
    this.line = this.diagnostics[0]?.line;
    this.column = this.diagnostics[0]?.column;
  }
}

/**
 * The stable `code` of an `EngineError`.
 *
 * @example
 * const passing: EngineErrorCode[] = ["unavailable", "deadline_exceeded"];
 * const status = error instanceof EngineError && passing.includes(error.code) ? 503 : 500;
 */
export type EngineErrorCode =
  /** The engine examined a batch and rejected it. The only code that may turn a mark unattributed. */
  | "rejected"
  | "unknown_node"
  | "not_found"
  | "no_policy"
  | "unauthenticated"
  | "permission_denied"
  | "unavailable"
  | "deadline_exceeded"
  | "limit_exceeded"
  | "storage"
  | "unsupported"
  | "invalid_options"
  | "internal";

/**
 * The engine, its store or the connection to it failed.
 *
 * @example
 * const isOutage = error instanceof EngineError && error.code === "unavailable";
 */
export class EngineError extends ForebearError<EngineErrorCode> {
  protected static override readonly kind = "EngineError";
  override readonly name = "EngineError";
}

/**
 * The stable `code` of a `GrantError`.
 *
 * @example
 * const statusOf = (code: GrantErrorCode) => (code === "insufficient_scope" ? 403 : 401);
 */
export type GrantErrorCode =
  | "invalid_grant"
  | "unknown_grant"
  | "redelegation_forbidden"
  | "grant_too_wide"
  | "grant_expired"
  | "grant_revoked"
  | "invalid_findings"
  | "invalid_token"
  | "audience_mismatch"
  | "insufficient_scope"
  | "token_exchange_failed";

/**
 * A grant or its token cannot be issued or used.
 *
 * @example
 * if (error instanceof GrantError && error.code === "grant_too_wide") console.error(error.field);
 */
export class GrantError extends ForebearError<GrantErrorCode> {
  protected static override readonly kind = "GrantError";
  override readonly name = "GrantError";
  /** The field of the request at fault, such as `resources.customerId`. */
  readonly field: string | undefined;

  constructor(code: GrantErrorCode, message: string, options?: ErrorOptions & { field?: string }) {
    super(code, message, options);
    this.field = options?.field;
  }
}
