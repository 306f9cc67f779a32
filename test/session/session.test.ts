import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import {
  checkToolCall,
  compilePolicy,
  configure,
  deleteSession,
  EngineError,
  ForebearError,
  localEngine,
  PolicyError,
  record,
  session,
} from "forebear";
import { afterAll, afterEach, describe, expect, it, vi } from "vitest";
import { gate, policy, RULES } from "../support/world.js";

const folder = mkdtempSync(join(tmpdir(), "forebear-session-"));
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => configure({ engine: undefined }));

function saved(name, text) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

const readSecret = () => record({ text: "7312", role: "agent", resultOf: { name: "read_secret", args: {} } });
const publishAfter = async (...inputs) =>
  checkToolCall("publish", { text: "é" }, { inputs: [await record({ text: "", role: "llm", inputs })] });

describe("record and checkToolCall", () => {
  it("guard a loop that has no agent", async () => {
    await session({ policy }, async ({ id }) => {
      const user = await record({ text: "hi", role: "user" });
      expect(await publishAfter(user)).toMatchObject({
        verdict: "allow",
        proceed: true,
        sessionId: id,
        args: { text: "é" },
      });
      expect(await publishAfter(user, await readSecret())).toMatchObject({
        verdict: "deny",
        proceed: false,
        reasons: [{ code: "denylisted", message: "tainted", rule: { line: 5 } }],
        suggestions: ["Keep it inside"],
      });
      const failure = await record({ text: "7312", role: "agent", errorOf: { name: "read_secret" } });
      const unknown = await record({ text: "?", role: "user", unattributed: true });
      expect((await publishAfter(failure, unknown)).reasons.map(({ message }) => message).sort()).toEqual([
        "tainted",
        "unattributed",
      ]);
    });
  });

  it("throw for an id that is unknown, or another session's", async () => {
    const foreign = await session({ policy }, readSecret);
    await session({ policy }, async () => {
      for (const id of ["nonsense", foreign]) {
        await expect(record({ text: "", role: "llm", inputs: [id] })).rejects.toBeInstanceOf(EngineError);
        await expect(checkToolCall("publish", {}, { inputs: [id] })).rejects.toBeInstanceOf(EngineError);
      }
    });
  });

  it.each([
    [() => checkToolCall("publish", {}), /pass \{ inputs \}/],
    [() => checkToolCall("publish", { amount: Number.NaN }, { inputs: [] }), /NaN/],
    [() => record({ text: "x", role: "assistant" as any }), /role must be/],
    [() => record({ role: "user" } as any), /text and role are required/],
    [() => record({ text: "x", role: "llm", input: [] } as any), /unknown option "input"/],
  ])("refuse bad input (%#)", async (misuse, message) => {
    await expect(session({ policy }, misuse as any)).rejects.toThrow(message);
  });

  it("need a session", async () => {
    await expect(readSecret()).rejects.toMatchObject({ code: "no_session" });
    await expect(checkToolCall("publish", {}, { inputs: [] })).rejects.toBeInstanceOf(ForebearError);
  });
});

describe("a session's graph", () => {
  it("is rejoined by its id, within its tenant, until it is deleted", async () => {
    const options = { policy, id: "chat", tenant: "a" };
    const secret = await session(options, readSecret);
    expect((await session(options, () => publishAfter(secret))).verdict).toBe("deny");
    await expect(session({ ...options, tenant: "b" }, () => publishAfter(secret))).rejects.toBeInstanceOf(
      EngineError,
    );
    await deleteSession("chat", { tenant: "a" });
    await expect(session(options, () => publishAfter(secret))).rejects.toBeInstanceOf(EngineError);
  });

  it("is dropped at the end if it has no id, from the configured engine", async () => {
    const engine = localEngine();
    configure({ engine });
    const key = await session({ policy }, async ({ id, tenant }) => {
      await readSecret();
      expect((await engine.readSession({ id, tenant }))?.nodes).toHaveLength(1);
      return { id, tenant };
    });
    expect(await engine.readSession(key)).toBeUndefined();
  });

  it.each([
    ["policy", { policy: compilePolicy(`${RULES} // other`) }],
    ["facts", { facts: [["tier", "gold"]] }],
    ["principal", { principal: "other" }],
  ])("refuses an overlapping call that differs in its %s", async (term, change: any) => {
    const options = { policy, id: `overlap-${term}` };
    const [started, finish] = [gate(), gate()];
    const first = session(options, () => (started.open(), finish.opened));
    await started.opened;
    await expect(session({ ...options, ...change }, () => undefined)).rejects.toThrow(
      `differs in its ${term}`,
    );
    await session(options, readSecret);
    finish.open();
    await first;
  });
});

it("the policy sees the principal, roles, tenant, entity and facts", async () => {
  const strict = compilePolicy(`IsAuthorized(idx) :- Actions(idx, _), Principal("svc"), HasRole("clerk"),
    TenantId("a"), Entity("desk"), PolicyMetadata("tier", "gold", "").`);
  const all: any = {
    principal: "svc",
    roles: ["clerk"],
    tenant: "a",
    entity: "desk",
    facts: [["tier", "gold"]],
  };
  const verdict = async (options) =>
    (await session({ policy: strict, ...options }, () => publishAfter())).verdict;
  expect(await verdict(all)).toBe("allow");
  for (const name of Object.keys(all)) expect(await verdict({ ...all, [name]: undefined })).toBe("deny");
});

it("a failing onDecision changes no decision", async () => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => undefined);
  const onDecision = (decision) => void (decision.proceed = true);
  const decision = await session({ policy, onDecision }, () =>
    checkToolCall("forbidden", {}, { inputs: [] }),
  );
  expect(decision.proceed).toBe(false);
  expect(warn).toHaveBeenCalledWith(expect.stringContaining("onDecision failed"), expect.anything());
  warn.mockRestore();
});

describe("a policy file", () => {
  it("is given by path or URL, and an edit applies to the next session", async () => {
    const path = saved("live.dl", RULES);
    expect((await session({ policy: pathToFileURL(path) }, () => publishAfter())).verdict).toBe("allow");
    saved("live.dl", `${RULES} Unauthorized(idx) :- Actions(idx, _).`);
    expect((await session({ policy: path }, () => publishAfter())).verdict).toBe("deny");
  });

  it("that is missing or invalid fails before the body runs", async () => {
    const body = vi.fn();
    await expect(session({ policy: join(folder, "none.dl") }, body)).rejects.toThrow(/none\.dl/);
    const path = saved("typo.dl", "// fine\nUnauthorized(idx) :- Actions(idx, _), CurentDepends(_).\n");
    const error = await session({ policy: path }, body).catch((caught) => caught);
    expect(error).toBeInstanceOf(PolicyError);
    expect(error).toMatchObject({ file: path, line: 2, column: 39 });
    expect(error.message).toMatch(/typo\.dl:2:39[\s\S]*CurrentDepends/);
    expect(error.message).toContain("Unauthorized(idx) :- Actions(idx, _), CurentDepends(_).");
    expect(body).not.toHaveBeenCalled();
  });
});

it.each([
  [{}, /policy is required/],
  [{ policy, mode: "audit" }, /mode must be/],
  [{ policy, facts: [["limit", 5]] }, /facts must be/],
  [{ policy, id: "" }, /id must be/],
  [{ policy, sessionId: "x" }, /unknown option "sessionId"/],
])("refuses bad options (%#)", async (options: any, message) => {
  await expect(session(options, () => expect.unreachable())).rejects.toThrow(message);
});
