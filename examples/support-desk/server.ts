import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { EngineError } from "forebear";
import { z } from "zod";
import { Conflict, type Desk } from "./desk.js";
import { TENANTS, type Ticket, ticketsOf } from "./tickets.js";

const MAX_BODY_BYTES = 32_768;

const FILES = new Map([
  ["/", { name: "index.html", type: "text/html" }],
  ["/page.js", { name: "page.js", type: "text/javascript" }],
  ["/page.css", { name: "page.css", type: "text/css" }],
]);

const signInSchema = z.object({ tenant: z.enum(TENANTS.map(({ id }) => id)) });
const turnSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("message"), text: z.string().trim().min(1).max(4000) }),
  z.object({ type: z.literal("answer"), id: z.string(), approved: z.boolean() }),
  z.object({ type: z.literal("continue") }),
]);

class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Stands for your authentication: here anyone may sign in to either tenant. */
function signedIn(request: IncomingMessage): { tenant: string; user: string } | undefined {
  const named = /(?:^|; )desk_tenant=([^;]*)/.exec(request.headers.cookie ?? "")?.[1];
  const tenant = TENANTS.find(({ id }) => id === named)?.id;
  return tenant === undefined ? undefined : { tenant, user: `staff@${tenant}.example` };
}

/** Another site that is open in the same browser must not be able to read tickets or approve refunds. */
function refuseOtherSites({ headers: { host = "", origin } }: IncomingMessage): void {
  const isLocal = /^(127\.0\.0\.1|localhost)(:\d+)?$/.test(host);
  if (!isLocal || (origin !== undefined && origin !== `http://${host}`))
    throw new HttpError(403, "The desk answers only its own page.");
}

async function readBody<T>(request: IncomingMessage, schema: z.ZodType<T>): Promise<T> {
  if (!(Number(request.headers["content-length"]) <= MAX_BODY_BYTES))
    throw new HttpError(413, `Send a Content-Length of at most ${MAX_BODY_BYTES} bytes.`);
  const body = await json(request).catch(() => Promise.reject(new HttpError(400, "The body must be JSON.")));
  const parsed = schema.safeParse(body);
  if (!parsed.success) throw new HttpError(400, z.prettifyError(parsed.error));
  return parsed.data;
}

function send(response: ServerResponse, type: string, body: string | Buffer): void {
  response.setHeader("content-type", `${type}; charset=utf-8`).end(body);
}

/** Every answer of the API is JSON lines. Only a turn's has more than one. */
function sendLine(response: ServerResponse, value: object): ServerResponse {
  if (!response.headersSent) response.setHeader("content-type", "application/x-ndjson");
  response.write(`${JSON.stringify(value)}\n`);
  return response;
}

function overview(tenant: string | undefined): object {
  const summary = ({ id, subject, customerId }: Ticket): object => ({ id, subject, customerId });
  return { tenants: TENANTS, tenant, tickets: tenant === undefined ? [] : ticketsOf(tenant).map(summary) };
}

async function route(desk: Desk, request: IncomingMessage, response: ServerResponse): Promise<unknown> {
  refuseOtherSites(request);
  const path = request.url?.split("?")[0] ?? "/";
  const staff = signedIn(request);
  const file = request.method === "GET" && FILES.get(path);
  if (file) {
    response.setHeader("content-security-policy", "default-src 'self'; img-src data:; base-uri 'none'");
    return send(response, file.type, await readFile(new URL(`public/${file.name}`, import.meta.url)));
  }
  if (path === "/me" && request.method === "GET") return sendLine(response, overview(staff?.tenant)).end();
  if (path === "/me" && request.method === "POST") {
    const { tenant } = await readBody(request, signInSchema);
    response.setHeader("set-cookie", `desk_tenant=${tenant}; HttpOnly; SameSite=Strict; Path=/`);
    return sendLine(response, overview(tenant)).end();
  }

  const [, tenant, ticketId, part = ""] = /^\/tenants\/([^/]+)\/tickets\/([^/]+)(\/[^/]+)?$/.exec(path) ?? [];
  if (ticketId === undefined) throw new HttpError(404, "There is no such page.");
  if (!staff) throw new HttpError(401, "Sign in first.");
  // A tab that was opened under another sign-in must not act on this tenant's ticket of the same number.
  if (tenant !== staff.tenant) throw new HttpError(403, "You are signed in to another company.");
  const ticket = ticketsOf(staff.tenant).find(({ id }) => id === ticketId);
  if (!ticket) throw new HttpError(404, "There is no such ticket.");
  switch (`${request.method} ${part}`) {
    case "GET ":
      return sendLine(response, { view: await desk.view(ticket) }).end();
    case "GET /explain":
      return send(response, "text/html", await desk.explain(ticket));
    case "POST /turns":
      await desk.run(ticket, await readBody(request, turnSchema), staff.user, (step) =>
        sendLine(response, step),
      );
      return sendLine(response, { view: await desk.view(ticket) }).end();
    default:
      throw new HttpError(404, "There is no such page.");
  }
}

function toHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  if (error instanceof Conflict) return new HttpError(409, error.message);
  if (error instanceof EngineError && error.code === "not_found")
    return new HttpError(404, "Nothing is recorded for this ticket.");
  console.error(error);
  return new HttpError(500, "Something failed, and the assistant stopped. The server's log has the cause.");
}

/** Listens on loopback. `close` lets the turns that are running finish. */
export async function serveDesk(desk: Desk, port: number): Promise<{ url: string; close(): Promise<void> }> {
  const running = new Set<Promise<unknown>>();
  const server = createServer((request, response) => {
    response.setHeader("cache-control", "no-store");
    response.setHeader("x-content-type-options", "nosniff");
    response.setHeader("x-frame-options", "DENY");
    const work = route(desk, request, response)
      .catch((error: unknown) => {
        const { status, message } = toHttpError(error);
        if (!response.headersSent) response.statusCode = status;
        sendLine(response, { error: message }).end();
      })
      .finally(() => running.delete(work));
    running.add(work);
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async close() {
      server.close();
      while (running.size > 0) await Promise.all(running);
      server.closeAllConnections();
    },
  };
}
