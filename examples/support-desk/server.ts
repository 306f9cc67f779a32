import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { EngineError } from "forebear";
import { z } from "zod";
import type { Desk } from "./desk.js";
import { Refusal } from "./refusal.js";
import type { SignIn, Staff } from "./sign-in.js";
import { TENANTS, type Ticket, ticketsOf } from "./tickets.js";

const MAX_BODY_BYTES = 32_768;

const FILES = new Map([
  ["/", { name: "index.html", type: "text/html" }],
  ["/page.js", { name: "page.js", type: "text/javascript" }],
  ["/cards.js", { name: "cards.js", type: "text/javascript" }],
  ["/page.css", { name: "page.css", type: "text/css" }],
]);

const tenantSchema = z.object({ tenant: z.enum(TENANTS.map(({ id }) => id)) });
const textSchema = z.string().trim().min(1, "Type a message first.").max(4000, "That message is too long.");
const turnSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("message"), text: textSchema }),
  z.object({ type: z.literal("answer"), id: z.string(), approved: z.boolean() }),
  z.object({ type: z.literal("continue") }),
]);

/** Another site that is open in the same browser must not be able to read tickets or approve refunds. */
function refuseOtherSites({ headers: { host = "", origin } }: IncomingMessage): void {
  const isLocal = /^(127\.0\.0\.1|localhost)(:\d+)?$/.test(host);
  if (!isLocal || (origin !== undefined && origin !== `http://${host}`))
    throw new Refusal(403, "The desk answers only its own page.");
}

async function readBody<T>(request: IncomingMessage, schema: z.ZodType<T>): Promise<T> {
  if (!(Number(request.headers["content-length"]) <= MAX_BODY_BYTES))
    throw new Refusal(413, `Send a Content-Length of at most ${MAX_BODY_BYTES} bytes.`);
  const body = await json(request).catch(() => Promise.reject(new Refusal(400, "The body must be JSON.")));
  const parsed = schema.safeParse(body);
  if (!parsed.success) throw new Refusal(400, parsed.error.issues.map(({ message }) => message).join(" "));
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

/** A link that is refused has to give a page, or the browser shows an error of its own. */
function sendRefusal(request: IncomingMessage, response: ServerResponse, { status, message }: Refusal): void {
  if (!response.headersSent) response.statusCode = status;
  if (response.headersSent || !request.headers.accept?.includes("text/html"))
    return void sendLine(response, { error: message }).end();
  const text = message.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  const page = `<!doctype html><html lang="en"><title>Support desk</title><link rel="stylesheet" href="/page.css">
    <meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
    <main class="notice"><h1>${text}</h1><a class="button" href="/">Go to the desk</a></main>`;
  send(response, "text/html", page);
}

const redirect = (response: ServerResponse, location: string): unknown =>
  response.writeHead(303, { location }).end();

function overview(staff: Staff | undefined): object {
  const summary = ({ id, subject, customerId }: Ticket): object => ({ id, subject, customerId });
  const tickets = staff ? ticketsOf(staff.tenant).map(summary) : [];
  return { tenants: TENANTS, tenant: staff?.tenant, staff, tickets };
}

async function route(
  desk: Desk,
  signIn: SignIn,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<unknown> {
  refuseOtherSites(request);
  const url = new URL(`http://${request.headers.host}${request.url}`);
  const path = url.pathname;
  const file = request.method === "GET" && FILES.get(path);
  if (file) {
    response.setHeader("content-security-policy", "default-src 'self'; img-src data:; base-uri 'none'");
    return send(response, file.type, await readFile(new URL(`public/${file.name}`, import.meta.url)));
  }
  const staff = await signIn.staffOf(request);
  switch (`${request.method} ${path}`) {
    case "GET /me":
      return sendLine(response, overview(staff)).end();
    case "POST /me": {
      const { tenant } = await readBody(request, tenantSchema);
      return sendLine(response, overview(await signIn.asClerk(tenant, response))).end();
    }
    case "GET /sign-in":
      return redirect(response, await signIn.begin(url, response));
    case "GET /callback":
      await signIn.finish(url, request, response);
      return redirect(response, "/");
    case "POST /sign-out":
      await signIn.end(request, response);
      return redirect(response, "/");
  }

  const [, tenant, ticketId, part = ""] = /^\/tenants\/([^/]+)\/tickets\/([^/]+)(\/[^/]+)?$/.exec(path) ?? [];
  if (ticketId === undefined) throw new Refusal(404, "There is no such page.");
  if (!staff) throw new Refusal(401, "Sign in first.");
  // A tab that was opened under another sign-in must not act on this tenant's ticket of the same number.
  if (tenant !== staff.tenant) throw new Refusal(403, "You are signed in to another company.");
  const ticket = ticketsOf(staff.tenant).find(({ id }) => id === ticketId);
  if (!ticket) throw new Refusal(404, "There is no such ticket.");
  switch (`${request.method} ${part}`) {
    case "GET ":
      return sendLine(response, { view: await desk.view(ticket), staff }).end();
    case "GET /explain":
      return send(response, "text/html", await desk.explain(ticket));
    case "POST /turns":
      await desk.run(ticket, await readBody(request, turnSchema), staff, (step) => sendLine(response, step));
      return sendLine(response, { view: await desk.view(ticket) }).end();
    default:
      throw new Refusal(404, "There is no such page.");
  }
}

function toRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (error instanceof EngineError && error.code === "not_found")
    return new Refusal(404, "Nothing is recorded for this ticket.");
  console.error(error);
  return new Refusal(500, "Something failed, and the assistant stopped. The server's log has the cause.");
}

/** Listens on loopback. `close` lets the turns that are running finish. */
export async function serveDesk(
  desk: Desk,
  signIn: SignIn,
  port: number,
): Promise<{ url: string; close(): Promise<void> }> {
  const running = new Set<Promise<unknown>>();
  const server = createServer((request, response) => {
    response.setHeader("cache-control", "no-store");
    response.setHeader("x-content-type-options", "nosniff");
    response.setHeader("x-frame-options", "DENY");
    const work = route(desk, signIn, request, response)
      .catch((error: unknown) => sendRefusal(request, response, toRefusal(error)))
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
