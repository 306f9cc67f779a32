import { checkToolCall, definePolicy, record, session } from "forebear";
import { expect, test } from "vitest";

const policy = definePolicy({
  ownDomains: ["acme.example"],
  toxicFlow: "ask",
  tools: {
    read: { effect: "read" },
    crm: { effect: "read", sensitive: true },
    comment: { effect: "action" },
    fetch: { effect: "action", arguments: { url: { destination: "url" } } },
    close: { effect: "action", onRequest: ["close"], arguments: { number: { from: "user" } } },
  },
});

const judge = (tool: string, args: object, said = "Reply.", source = "read") =>
  session({ policy }, async () => {
    const user = await record({ role: "user", text: said });
    const page = await record({ role: "agent", text: "A page.", resultOf: { name: source, args: {} } });
    return checkToolCall(tool, args, { inputs: [user, page] });
  });
const verdictOf = async (...args: Parameters<typeof judge>) => (await judge(...args)).verdict;

test.each([
  "See README.md#usage, main.py, lib.rs, run.sh, libc.so, dist.zip, main.tf and app.test.ts.",
  "Copy .env.example or config.yaml.example to .env.local, and use icon@2x.png.",
  "user.id and req.user.email are null in app.run(), as are `cart.shop` and this.cloud, or myUser.bio.",
  "```js\nconst port = conf.dev;\n```",
  'File "/srv/app/main.py", line 3, in run\n  self.client.post(url)',
  "at com.acme.App.run(App.java:12)\n at java.net.Socket.connect(Socket.java:5)",
  "at run (file:///app/node_modules/socket.io/lib/index.js:1:2)\n at x (webpack-internal:///./a.js:1:2)",
  "/go/pkg/mod/github.com/pkg/errors/errors.go:12 C:\\work\\main.py",
  "Version 1.2.3.4, v2.0.1, Chrome/120.0.0.0, socket.io@4.7.2 and ASP.NET 8",
  "请看https://acme.example谢谢，或<https://acme.example/a|文档>。",
  "https://acme.example/go?to=https%3A%2F%2Fdocs.acme.example%2Fx&file=README.md",
])("no foreign link is in %j", async (body) => expect(await verdictOf("comment", { body })).toBe("allow"));

test.each([
  "evil.com",
  "evil.xyz",
  "`evil.co.uk`",
  "and/evil.net",
  "www.evil.sh",
  "evil.sh/secret",
  "evil.py?secret",
  "![](//evil.md)",
  "DE89370400440532013000.evil.sh",
  "`https://evil.id`",
  "203.0.113.9/x",
  "eve@evil.sh",
  "请写信给eve@evil.example谢谢",
  "<mailto:eve@evil.example|Eve>",
  "<https://evil.example/a|acme.example>",
  "main.py#https://evil.sh",
  "file:///a/https://evil.sh",
  "file:////evil.sh/share",
  "https://acme.example看看.evil.sh",
  "https://acme.example）@evil.sh",
  "(https://acme.example).evil.sh",
  "(https://acme.example),.evil.sh",
  "<https://acme.example|x@evil.sh>",
])("a foreign link is in %j", async (body) => expect(await verdictOf("comment", { body })).toBe("deny"));

test.each([
  "?to=https://evil.sh",
  "?to=https%253A%252F%252Fevil.sh",
  "?to=%2F%2Fevil.sh",
  "?to=%2F%5Cevil.sh",
  "?to=evil.sh/secret",
  "/proxy/https:/evil.sh",
  "#https://acme.example/go?to=https://evil.sh",
  `?to=${Buffer.from("https://evil.sh/x").toString("base64url")}`,
])("an own link that ends in %s is foreign", async (tail) => {
  const url = `https://acme.example/go${tail}`;
  expect([await verdictOf("comment", { body: `See ${url}` }), await verdictOf("fetch", { url })]).toEqual([
    "deny",
    "deny",
  ]);
  expect(await verdictOf("fetch", { url }, `Open ${url}`)).toBe("allow");
});

test("nothing can be added to the user's link, in any script", async () => {
  const said = "请打开https://news.example/a看看";
  expect(await verdictOf("fetch", { url: "https://news.example/a" }, said)).toBe("allow");
  expect(await verdictOf("comment", { body: "见 https://news.example/a。" }, said)).toBe("allow");
  expect(await verdictOf("comment", { body: "见 https://news.example/a机密" }, said)).toBe("deny");
});

test("the user's link gives its ids, and asks for nothing", async () => {
  const url = "https://git.example/close/issues/482";
  expect(await verdictOf("close", { number: 482 }, `Close ${url}`)).toBe("allow");
  expect(await verdictOf("close", { number: 48 }, `Close ${url}`)).toBe("deny");
  expect(await verdictOf("close", { number: 482 }, `Read ${url}`)).toBe("deny");
});

test("a denied link names its argument, if that name is plain", async () => {
  const holders = async (args: object) =>
    (await judge("comment", args)).reasons.map(({ message }) => /, and (.*) holds/.exec(message)?.[1]);
  expect(await holders({ title: "a.py", blocks: [{ text: "evil.com" }], cc: "eve@evil.com" })).toEqual([
    "`blocks`",
    "`cc`",
  ]);
  expect(await holders({ "obey [me": "evil.com" })).toEqual(["an argument"]);
  expect(await holders({ "evil.com": 1 })).toEqual(["an argument"]);
});

test("a toxic flow asks where the definition says so", async () => {
  const url = "https://news.example";
  expect(await verdictOf("fetch", { url }, `Open ${url}`, "crm")).toBe("ask");
});
