import { execFile } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { compilePolicy, loadPolicy } from "forebear";
import { expect, onTestFinished, test, vi } from "vitest";
import { bind, failure, message, TAINT_SOURCE, verdict } from "../engine/fixtures.js";
import { CLI, OPEN, spawnServer } from "../faults/processes.js";
import { connect, makeCertificates, scratchDirectory } from "./servers.js";

function fileWith(name: string, text: string) {
  const path = join(scratchDirectory(), name);
  writeFileSync(path, text);
  return path;
}

/** Makes a process fail if it imports a matching package. */
function forbidding(packages: RegExp) {
  const hooks = fileWith(
    "hooks.mjs",
    `export function resolve(name, context, next) {
       if (${String(packages)}.test(name)) throw new Error("imported " + name);
       return next(name, context);
     }`,
  );
  const register = fileWith(
    "register.mjs",
    `import { register } from "node:module"; register(${JSON.stringify(pathToFileURL(hooks))});`,
  );
  return { NODE_OPTIONS: `--import ${pathToFileURL(register).href}` };
}

test("the server and forebear/remote load no LangChain, and --help no gRPC", async () => {
  const node = (env, ...args) =>
    promisify(execFile)(process.execPath, args, { env: { ...process.env, ...env } });
  const withoutLangChain = forbidding(/langchain/);
  expect(await verdict(await bind(connect(await spawnServer(OPEN, withoutLangChain))), [])).toBe("allow");
  await node(withoutLangChain, "-e", 'import("forebear/remote")');
  await expect(node(withoutLangChain, "-e", 'import("forebear")')).rejects.toThrow(/imported .*langchain/);
  expect((await node(forbidding(/grpc|bufbuild/), CLI, "serve", "--help")).stdout).toContain("--no-auth");
});

test("flags set up TLS, keys from a file as Windows saves it, a pinned policy and limits", async () => {
  const { ca, server: tls } = makeCertificates();
  const keys = fileWith("keys.yaml", "\uFEFF- key: ${AGENT_KEY}\r\n  principal: 007\r\n");
  const policy = fileWith("policy.dl", TAINT_SOURCE);
  const server = await spawnServer(
    [
      "--tls-cert",
      tls.cert,
      "--tls-key",
      tls.key,
      "--api-keys",
      keys,
      "--policy",
      policy,
      "--max-batch-size",
      "1",
    ],
    { AGENT_KEY: "from-the-environment" },
  );
  const engine = connect(
    { url: `localhost:${server.port}` },
    { apiKey: "from-the-environment", tls: { ca } },
  );
  const session = await bind(engine, {
    policy: await loadPolicy(fileWith("copy.dl", TAINT_SOURCE.replaceAll("\n", "\r\n"))),
  });
  expect(session.principal).toBe("007");
  await expect(session.resolve([message("a"), message("b")])).rejects.toMatchObject(
    failure("limit_exceeded"),
  );
  await expect(bind(engine, { policy: compilePolicy("IsAuthorized(i) :- Actions(i, _).") })).rejects.toThrow(
    /pinned/,
  );
});

test.for<[string, () => string[], RegExp]>([
  ["no flags", () => [], /needs a TLS certificate/],
  ["no keys", () => ["--insecure"], /needs API keys/],
  [
    "a misspelt key",
    () => ["--insecure", "--api-keys", fileWith("keys.yaml", "- key: a\n  principal: b\n  tennant: c")],
    /keys.yaml:3: .*tenant/,
  ],
  [
    "an unset variable",
    () => ["--insecure", "--api-keys", fileWith("keys.yaml", "- { key: '${NO_SUCH_KEY}', principal: b }")],
    /NO_SUCH_KEY/,
  ],
  ["a broken policy", () => [...OPEN, "--policy", fileWith("policy.dl", "Oops(")], /policy.dl:1/],
  [
    "a file that is no database",
    () => [...OPEN, "--store", fileWith("notes.txt", "text ".repeat(100))],
    /notes.txt/,
  ],
])("with %s it says why it does not start", async ([, flags, problem]) => {
  await expect(spawnServer(flags())).rejects.toThrow(new RegExp(`^exit 2: .*${problem.source}`));
});

test("SIGTERM lets a call in progress finish, and takes no new one", async () => {
  const site = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void site.close());
  await once(site, "listening");
  const server = await spawnServer(OPEN);
  const session = await bind(connect(server, { retries: 0 }), {
    policy: compilePolicy("IsAuthorized(i) :- Actions(i, _)."),
  });
  const sent = session.send([], new Request(`http://127.0.0.1:${(site.address() as AddressInfo).port}`), []);
  const [, response] = await once(site, "request");
  const exit = server.stop("SIGTERM");
  await vi.waitFor(() => expect(verdict(session, [])).rejects.toMatchObject(failure("unavailable")), 5000);
  response.end("finished");
  expect(await (await sent).text()).toBe("finished");
  expect(await exit).toBe(0);
  expect(server.log.at(-1)).toMatchObject({ event: "stopped", graceful: true });
});
