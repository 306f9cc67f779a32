import { join } from "node:path";
import { createMiddleware, toolRetryMiddleware } from "langchain";
import { expect, onTestFinished, test } from "vitest";
import {
  Health,
  HealthCheckResponse_ServingStatus as Serving,
} from "../../src/remote/generated/grpc/health/v1/health_pb.js";
import { failure } from "../engine/fixtures.js";
import { canStartPostgres, startPostgres } from "../engine/postgres.js";
import { connect, scratchDirectory, wireClient } from "../remote/servers.js";
import { testAgent } from "./agent.js";
import { OPEN, spawnServer } from "./processes.js";

/** Runs `fault` once, at `hook`, when the conversation has a tool result. */
function midRun(hook: "wrapModelCall" | "wrapToolCall", fault: () => Promise<unknown>) {
  let happened: Promise<unknown>;
  return createMiddleware({
    name: "Fault",
    async [hook](request, handler) {
      if (request.state.messages.at(hook === "wrapModelCall" ? -1 : -2).type === "tool")
        await (happened ??= fault());
      return handler(request);
    },
  });
}

test.skipIf(!canStartPostgres)(
  "no tool runs while PostgreSQL is down, and service returns with it",
  async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.remove());
    const server = await spawnServer([...OPEN, "--store", postgres.url]);
    const health = async () => (await wireClient(server)(Health.method.check)).status;
    const { turn, ran, reasons } = testAgent({ engine: connect(server, { retries: 1 }), id: "thread" });
    const history = await turn(["read_secret"]);

    for (const hook of ["wrapModelCall", "wrapToolCall"] as const) {
      ran.length = 0;
      const middleware = [toolRetryMiddleware({ initialDelayMs: 1 }), midRun(hook, postgres.stop)];
      await expect(turn(["read_public", "publish"], [], middleware)).rejects.toMatchObject(
        failure("unavailable"),
      );
      expect(ran).toEqual(["read_public"]);
      await expect(turn(["publish"], history)).rejects.toMatchObject(failure("unavailable"));
      expect(await health()).toBe(Serving.NOT_SERVING);

      await postgres.start();
      expect(await health()).toBe(Serving.SERVING);
      await turn(["publish"], history);
      expect(reasons()).toEqual(["secret"]);
      await turn(["publish"]);
      expect(ran).toEqual(["read_public", "publish"]);
    }
    expect(server.log).toContainEqual(expect.objectContaining({ level: "error", code: "unavailable" }));
  },
);

test("a run goes on through a server that is killed and started again, and keeps its ancestry", async () => {
  const flags = [...OPEN, "--store", join(scratchDirectory(), "sessions.db")];
  const server = await spawnServer(flags);
  const { turn, reasons } = testAgent({ engine: connect(server, { retries: 20 }) });
  let restarted: Promise<unknown>;
  const restart = async () => {
    await server.stop("SIGKILL");
    restarted = spawnServer([...flags, "--port", String(server.port)]);
  };
  await turn(["read_secret", "publish"], [], [midRun("wrapToolCall", restart)]);
  expect(await restarted).toBeDefined();
  expect(reasons()).toEqual(["secret"]);
});
