import { Metadata, type StatusObject, status } from "@grpc/grpc-js";
import {
  EngineError,
  type EngineErrorCode,
  ForebearError,
  PolicyError,
  type PolicyErrorCode,
} from "../../errors.js";

/** Names the error's class and code, which say more than a gRPC status can. */
const ERROR_TRAILER = "forebear-error";
/** Details travel in a header, and gRPC libraries drop a call whose headers pass 8 KiB. */
const MAX_DETAILS_BYTES = 2000;

/** A replica was given the id of terms that it has not seen. The client answers by sending them. */
export class UnknownTerms extends ForebearError<"unknown_terms"> {
  protected static override readonly kind = "Protocol";
  override readonly name = "Protocol";

  constructor() {
    super("unknown_terms", "This server does not know these terms; send them with the call.");
  }
}

/** The server sent an allowed HTTP request and the network failed. That is no failure of the engine. */
export class UpstreamFailure extends ForebearError<"fetch_failed"> {
  protected static override readonly kind = "Upstream";
  override readonly name = "Upstream";
}

const STATUS_OF: Record<EngineErrorCode, status> = {
  rejected: status.INVALID_ARGUMENT,
  invalid_options: status.INVALID_ARGUMENT,
  unknown_node: status.NOT_FOUND,
  not_found: status.NOT_FOUND,
  no_policy: status.FAILED_PRECONDITION,
  unauthenticated: status.UNAUTHENTICATED,
  permission_denied: status.PERMISSION_DENIED,
  unavailable: status.UNAVAILABLE,
  deadline_exceeded: status.DEADLINE_EXCEEDED,
  limit_exceeded: status.RESOURCE_EXHAUSTED,
  storage: status.INTERNAL,
  unsupported: status.UNIMPLEMENTED,
  internal: status.INTERNAL,
};

/** `rejected` is missing on purpose: only the caller knows whether it asked for a batch to be examined. */
const CODE_OF: Partial<Record<status, EngineErrorCode>> = {
  [status.INVALID_ARGUMENT]: "invalid_options",
  [status.NOT_FOUND]: "not_found",
  [status.FAILED_PRECONDITION]: "no_policy",
  [status.UNAUTHENTICATED]: "unauthenticated",
  [status.PERMISSION_DENIED]: "permission_denied",
  [status.UNAVAILABLE]: "unavailable",
  [status.CANCELLED]: "unavailable",
  [status.DEADLINE_EXCEEDED]: "deadline_exceeded",
  [status.RESOURCE_EXHAUSTED]: "limit_exceeded",
  [status.OUT_OF_RANGE]: "limit_exceeded",
  [status.UNIMPLEMENTED]: "unsupported",
};

/** The messages of these name the server's files and hosts, so only its log gets them. */
const PRIVATE_FAULTS: Partial<Record<string, string>> = {
  storage: "The engine's store failed. The server's log has the cause.",
  unavailable: "The engine cannot reach its store or its token issuer. The server's log has the cause.",
};

/** The status that reports `error`. What is not Forebear's own error is for the log alone. */
export function toStatus(error: unknown): StatusObject {
  const known = error instanceof ForebearError ? error : new EngineError("internal", "The server failed.");
  const metadata = new Metadata();
  metadata.set(ERROR_TRAILER, `${known.name}/${known.code}`);
  const details = Buffer.from(PRIVATE_FAULTS[known.code] ?? known.message)
    .subarray(0, MAX_DETAILS_BYTES)
    .toString();
  return { code: statusOf(known), details, metadata };
}

function statusOf(error: ForebearError): status {
  if (error instanceof UnknownTerms) return status.FAILED_PRECONDITION;
  if (error instanceof UpstreamFailure) return status.UNAVAILABLE;
  return error instanceof EngineError ? STATUS_OF[error.code] : status.INTERNAL;
}

/** The error that a failed call stands for. `resolving` is true if the call was a batch of snapshots. */
export function fromStatus(failure: StatusObject, where: string, resolving: boolean): Error {
  const [kind, code = ""] = String(failure.metadata.get(ERROR_TRAILER)[0]).split("/");
  const options = { cause: failure };
  if (kind === "Protocol" && code === "unknown_terms") return new UnknownTerms();
  if (kind === "Upstream") return new TypeError("fetch failed", { cause: new Error(failure.details) });
  if (kind === "PolicyError") return new PolicyError(code as PolicyErrorCode, failure.details, options);
  if (kind === "EngineError" && Object.hasOwn(STATUS_OF, code)) {
    return new EngineError(code as EngineErrorCode, failure.details, options);
  }
  const rejected = resolving && failure.code === status.INVALID_ARGUMENT;
  return new EngineError(
    rejected ? "rejected" : (CODE_OF[failure.code] ?? "internal"),
    `${where} failed with ${status[failure.code]}: ${failure.details}`,
    options,
  );
}
