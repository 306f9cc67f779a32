import type { MessageInitShape } from "@bufbuild/protobuf";
import { EngineError } from "../../errors.js";
import type { BaseRequestSchema, HTTPResponse } from "../generated/sasy/reference_monitor_pb.js";
import { fromHeaders, toHeaders } from "../wire/http.js";
import type { Stream } from "./connection.js";

const BODILESS_STATUSES = new Set([204, 205, 304]);

export async function toRequest(request: Request): Promise<MessageInitShape<typeof BaseRequestSchema>> {
  const { url, method, headers } = request;
  return {
    url,
    method,
    message: { headers: toHeaders(headers), content: new Uint8Array(await request.arrayBuffer()) },
  };
}

/** Chunks are fetched as they are read, so a slow reader slows the sender. */
function bodyOf(
  first: HTTPResponse,
  next: () => Promise<HTTPResponse | undefined>,
  stop: () => void,
): ReadableStream<Uint8Array> {
  let pending: HTTPResponse | undefined = first;
  return new ReadableStream({
    async pull(controller) {
      let part = pending ?? (await next());
      pending = undefined;
      while (part && !part.message?.content?.length) part = await next();
      if (part) controller.enqueue(part.message?.content as Uint8Array);
      else controller.close();
    },
    cancel: stop,
  });
}

/** The answer to `request`, read from the call that `open` starts. It follows the request's abort signal. */
export async function receiveResponse(
  request: Request,
  open: () => Promise<Stream<HTTPResponse>>,
): Promise<Response> {
  const { url, method, signal } = request;
  signal.throwIfAborted();
  const stream = await open();
  // A Request's signal follows the caller's only while the Request lives, so this closure holds on to it.
  const stop = (): void => {
    request.signal.removeEventListener("abort", stop);
    stream.cancel();
  };
  signal.addEventListener("abort", stop);
  if (signal.aborted) stop();
  const next = async (): Promise<HTTPResponse | undefined> => {
    try {
      const part = await stream.next();
      if (!part) stop();
      return part;
    } catch (error) {
      stop();
      throw signal.aborted ? signal.reason : error;
    }
  };

  const first = await next();
  const status = first?.status ?? 0;
  if (!first || status < 200 || status > 599) {
    stop();
    throw new EngineError("internal", "The engine answered an HTTP request without a valid status.");
  }
  const bodiless = method === "HEAD" || BODILESS_STATUSES.has(status);
  if (bodiless) stop();
  const response = new Response(bodiless ? null : bodyOf(first, next, stop), {
    status,
    headers: fromHeaders(first.message?.headers),
  });
  return Object.defineProperty(response, "url", { value: url, configurable: true });
}
