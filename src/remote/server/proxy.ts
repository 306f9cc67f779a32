import type { MessageInitShape } from "@bufbuild/protobuf";
import { denialResponse } from "../../engine/http.js";
import type { BaseRequest, HTTPResponseSchema } from "../generated/sasy/reference_monitor_pb.js";
import { fromHeaders, toHeaders } from "../wire/http.js";
import { UpstreamFailure } from "../wire/status.js";
import type { ServeOptions } from "./options.js";
import { invalidOption, requireKnownKeys, requireNames } from "./validation.js";

/** They describe one connection or one encoding of the body, and this server's `fetch` makes its own. */
const HOP_HEADERS = new Set([
  "connection",
  "content-length",
  "expect",
  "host",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
]);

const endToEnd = (headers: Iterable<[string, string]>, alsoDrop: string): [string, string][] =>
  [...headers].filter(([name]) => !HOP_HEADERS.has(name.toLowerCase()) && name.toLowerCase() !== alsoDrop);

function originOf(text: string): string {
  const url = URL.parse(text);
  if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/`) return url.origin;
  throw invalidOption(`${JSON.stringify(text)} is not an origin such as "https://api.example.com".`);
}

/** The first part describes the request, and any later one continues its body. */
function toRequest(parts: readonly (BaseRequest | undefined)[], signal: AbortSignal): Request {
  const [first] = parts;
  const body = Buffer.concat(parts.map((part) => part?.message?.content ?? new Uint8Array()));
  try {
    return new Request(first?.url ?? "", {
      method: first?.method || "GET",
      headers: endToEnd(fromHeaders(first?.message?.headers), "accept-encoding"),
      body: body.length > 0 ? body : undefined,
      signal,
    });
  } catch {
    // The cause is dropped because it may quote a header.
    throw invalidOption("The HTTP request has an invalid URL, method or header, or a GET has a body.");
  }
}

/** `fetch` reports a network failure as a TypeError with a cause. */
function asUpstreamFailure(error: unknown): unknown {
  if (!(error instanceof TypeError) || !(error.cause instanceof Error)) return error;
  const { code, message } = error.cause as NodeJS.ErrnoException;
  return new UpstreamFailure("fetch_failed", `The engine's request failed: ${code ?? message}`);
}

/**
 * Sends HTTP requests for clients. A client may write its own policy, so the policy alone cannot keep it out of the
 * server's network: the operator says where requests may go.
 */
export class HttpProxy {
  readonly #origins: Set<string>;

  constructor({ credentials = {}, proxyOrigins }: ServeOptions, anywhereByDefault: boolean) {
    const listed = [...(proxyOrigins ?? (anywhereByDefault ? ["*"] : []))];
    for (const [id, credential] of Object.entries(credentials)) {
      const what = `The credential ${JSON.stringify(id)}`;
      requireKnownKeys(what, credential, ["origins", "headers", "tenants"]);
      requireNames(`${what}'s tenants`, credential.tenants);
      requireNames(`${what}'s origins`, credential.origins);
      listed.push(...(credential.origins ?? []).map(originOf));
    }
    this.#origins = new Set(listed.map((origin) => (origin === "*" ? origin : originOf(origin))));
  }

  /** `send` checks the request against the policy before it sends it. */
  async *forward(
    parts: readonly (BaseRequest | undefined)[],
    gone: AbortSignal,
    send: (request: Request) => Promise<Response>,
  ): AsyncGenerator<MessageInitShape<typeof HTTPResponseSchema>> {
    const request = toRequest(parts, gone);
    const { origin } = new URL(request.url);
    try {
      const response =
        this.#origins.has("*") || this.#origins.has(origin)
          ? await send(request)
          : denialResponse(`the engine's operator has not listed ${origin} among its proxy origins`);
      // The body is passed on decoded.
      const headers = toHeaders(endToEnd(response.headers, "content-encoding"));
      yield { status: response.status, message: { headers } };
      // Piping stops the upstream transfer when the client leaves, even while nothing arrives.
      const body = response.body?.pipeThrough(new TransformStream<Uint8Array, Uint8Array>(), {
        signal: gone,
      });
      for await (const content of body ?? []) yield { message: { content } };
    } catch (error) {
      throw asUpstreamFailure(error);
    }
  }
}
