// The guard follows redirects itself. Each case runs with plain fetch and in a session that allows everything, and
// both must send the same requests and end alike.
import { hash } from "node:crypto";
import { compilePolicy, instrument, session } from "forebear";
import { expect, test } from "vitest";
import { listen } from "./server.js";

instrument({ http: true });
const policy = compilePolicy("IsAuthorized(i) :- Request(i, _).");

type Step = [status: number, location?: string | string[], headers?: object];

/** Two servers that answer the nth request with the nth step. HERE and THERE stand for their origins. */
async function differ() {
  let steps: Step[] = [];
  let sent: unknown[] = [];
  const answer = (request, response) => {
    // A stream is read in full before it is checked, so it is sent with its length.
    const { "transfer-encoding": chunked, ...headers } = request.headers;
    if (chunked) headers["content-length"] = `${request.body.length}`;
    const [status, location = [], more] = steps[sent.push({ ...request, headers }) - 1] ?? [200];
    const places = [location]
      .flat()
      .map((text) => text.replace("HERE", here.origin.slice(7)).replace("THERE", there.origin.slice(7)));
    response
      .writeHead(status, places.length > 0 ? { location: places, ...more } : {})
      .end(`answer ${status}`);
  };
  const [here, there] = [await listen(answer), await listen(answer)];

  async function observe(send: () => Promise<Response>) {
    sent = [];
    try {
      const response = await send();
      const shown = ({ status, url, redirected, type }: Response) => ({ status, url, redirected, type });
      return { sent, ...shown(response), copy: shown(response.clone().clone()), body: await response.text() };
    } catch (error) {
      return { sent, error: `${error.name}: ${error.message}` };
    }
  }

  return async (given: Step[], init: () => object = () => ({})) => {
    steps = given;
    const url = `${here.origin}/first/page?query#fragment`;
    for (const send of [() => fetch(url, init()), () => fetch(new Request(url, init()))]) {
      const plain = await observe(send);
      expect(plain.sent.length).toBeGreaterThan(0);
      const guarded = await session({ policy }, () => observe(send));
      expect.soft(guarded, `${JSON.stringify([given, init()])} by ${String(send)}`).toEqual(plain);
    }
  };
}

const STATUSES = [300, 301, 302, 303, 304, 307, 308];
const ELSEWHERE = "http://THERE/next";
const headers = {
  authorization: "a",
  cookie: "b",
  "proxy-authorization": "c",
  "x-trace": "d",
  "content-type": "text/x",
  "content-language": "en",
  "content-location": "/e",
};

test("each status, method and origin", async () => {
  const compare = await differ();
  for (const status of STATUSES) {
    for (const method of ["GET", "HEAD", "POST", "PUT", "DELETE"]) {
      const body = ["GET", "HEAD"].includes(method) ? undefined : "data";
      for (const to of ["/next", ELSEWHERE]) await compare([[status, to]], () => ({ method, body, headers }));
    }
  }
});

test("each redirect mode, with and without a location", async () => {
  const compare = await differ();
  for (const redirect of ["follow", "manual", "error"])
    for (const step of [[302, "/next"], [302], [304, "/next"], [307, "http://["]] as Step[])
      await compare([step], () => ({ redirect }));
});

test("each form of location", async () => {
  const compare = await differ();
  const utf8 = Buffer.from("/café/日本").toString("latin1");
  const relative = [
    "",
    "next",
    "../up",
    "?other",
    "#only",
    "/a b",
    "\\next",
    "/%zz",
    utf8,
    "/caf\xe9",
    ["/a", "/b"],
  ];
  const absolute = [
    "//THERE/next",
    "HTTP://THERE",
    "http://u:p@HERE/",
    "http://u:p@THERE/",
    "data:,x",
    "about:blank",
  ];
  for (const location of [...relative, ...absolute]) await compare([[302, location]]);
});

test("chains, up to the limit and past it", async () => {
  const compare = await differ();
  const post = () => ({ method: "POST", body: "data", headers });
  await compare([[307, ELSEWHERE], [308, "http://HERE/back"], [302, "/next"], [307, "/last"], [404]], post);
  for (const length of [20, 21])
    await compare(
      Array.from({ length }, () => [307, "/again"]),
      post,
    );
});

// No typed array: Node 20's own fetch fails to send one twice.
test("each kind of body", async () => {
  const compare = await differ();
  const bodies = [
    () => "",
    () => new URLSearchParams({ a: "b" }),
    () => new Blob(["data"], { type: "text/y" }),
    () => new Blob(["data"]).stream(),
    () => undefined,
  ];
  for (const body of bodies)
    for (const status of [200, 302, 303, 307])
      await compare([[status, "/next"]], () => ({ method: "POST", body: body(), duplex: "half" }));
});

test("each other option", async () => {
  const compare = await differ();
  const options = [
    ...["answer 200", "answer 302", "other"].map((text) => ({
      integrity: `sha256-${hash("sha256", text, "base64")}`,
    })),
    ...["no-store", "no-cache", "reload"].map((cache) => ({ cache })),
    ...["no-cors", "same-origin"].map((mode) => ({ mode })),
    ...["", "origin", "unsafe-url", "same-origin"].map((referrerPolicy) => ({
      referrer: "http://127.0.0.1/from",
      referrerPolicy,
    })),
    { credentials: "omit" },
    { keepalive: true },
  ];
  for (const init of options)
    for (const steps of [[], [[302, "/next"]], [[302, ELSEWHERE]]] as Step[][])
      await compare(steps, () => init);
  const narrowing: Step = [302, ELSEWHERE, { "referrer-policy": "origin, unknown" }];
  await compare([narrowing], () => ({ referrer: "http://127.0.0.1/from", referrerPolicy: "unsafe-url" }));
});
