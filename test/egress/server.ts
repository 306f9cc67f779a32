import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

export interface Received {
  method: string;
  path: string;
  headers: IncomingHttpHeaders;
  body: string;
}

/** Answers `/redirect?status=N&to=URL` with that redirect, and anything else with "ok". */
function standard({ path }: Received, response: ServerResponse) {
  const query = new URL(path, "http://127.0.0.1").searchParams;
  if (query.has("to")) response.writeHead(Number(query.get("status") ?? 302), { location: query.get("to") });
  response.end("ok");
}

/** A server on loopback that lives as long as the test and keeps what it receives. */
export async function listen(answer: (request: Received, response: ServerResponse) => void = standard) {
  const received: Received[] = [];
  const server = createServer((request, response) => {
    void text(request).then((body) => {
      received.push({ method: request.method, path: request.url, headers: request.headers, body });
      answer(received.at(-1), response);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const redirect = (to: string, status = 302) =>
    `${origin}/redirect?${new URLSearchParams({ to, status: `${status}` }).toString()}`;
  return { origin, received, redirect };
}

/** The rule that allows requests to these servers. */
export const allowOrigins = (...servers: { origin: string }[]) =>
  servers
    .map(({ origin }) => `IsAuthorized(i) :- Request(i, url), @str_starts_with(url, "${origin}/") = 1.\n`)
    .join("");
