import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createDeepAgent, FilesystemBackend } from "deepagents";
import { compilePolicy } from "forebear";
import { ScriptedModel } from "forebear/testing";
import { describe, expect, it, onTestFinished } from "vitest";
import { ask, PUBLISH, READ, SECRET, world } from "../support/world.js";

function disk(files = {}, virtualMode = true) {
  const rootDir = mkdtempSync(join(tmpdir(), "forebear-files-"));
  onTestFinished(() => rmSync(rootDir, { recursive: true }));
  for (const [path, text] of Object.entries<string>(files)) {
    mkdirSync(dirname(join(rootDir, path)), { recursive: true });
    writeFileSync(join(rootDir, path), text);
  }
  return { rootDir, backend: new FilesystemBackend({ rootDir, virtualMode }) };
}

/** Runs a deep agent that takes `steps` and then publishes. Gives all that its model was last sent. */
async function run(w, steps, options) {
  let seen = "";
  const publish = (messages) => ((seen = messages.map(({ text }) => text).join()), PUBLISH);
  const model = new ScriptedModel([...steps, publish, "ok"]);
  await w.run(() => createDeepAgent({ model, tools: Object.values(w.tools), ...options }).invoke(ask()));
  return seen;
}

const write = (file_path, content = SECRET) => ({ name: "write_file", args: { file_path, content } });
const read = (file_path) => ({ name: "read_file", args: { file_path } });

describe("a file on a disk keeps its ancestry in a later run", () => {
  it.each([
    ["by a relative path", "notes.txt", read("notes.txt")],
    ["by a roundabout path", "a/notes.txt", read("./a/../a//notes.txt")],
    ["under the name constructor", "constructor", read("constructor")],
    ["under the name __proto__", "__proto__", read("__proto__")],
    ["through a link to its folder", "a/notes.txt", read("link/notes.txt")],
    ["as a name in ls", "7312.txt", { name: "ls", args: { path: "." } }],
    ["as a name in glob", "7312.txt", { name: "glob", args: { pattern: "*.txt" } }],
  ])("%s", async (_, path, reading) => {
    const [w, { rootDir, backend }] = [world(), disk({ "a/other": "" }, false)];
    symlinkSync(join(rootDir, "a"), join(rootDir, "link"));
    await run(w, [READ, write(join(rootDir, path))], { backend });
    expect(await run(w, [reading], { backend })).toContain("7312");
    expect(w.verdicts().at(-1)).toBe("tainted");
  });

  it("when it was edited, and gives none to another file", async () => {
    const [w, { backend }] = [world(), disk({ "notes.txt": "empty", "other.txt": "other" })];
    const edit = {
      name: "edit_file",
      args: { file_path: "/notes.txt", old_string: "empty", new_string: SECRET },
    };
    await run(w, [READ, edit], { backend });
    await run(w, [read("/other.txt")], { backend });
    expect(await run(w, [read("/notes.txt")], { backend })).toContain(SECRET);
    expect(w.verdicts()).toEqual(["tainted", "allow", "tainted"]);
  });
});

describe.each([
  ["memory", { memory: ["/AGENTS.md"] }, "/AGENTS.md", (text) => `# Notes\r\n${text}\r\n`],
  [
    "a skill",
    { skills: ["/skills/"] },
    "/skills/a/SKILL.md",
    (text) => `---\nname: a\ndescription: ${text}\n---\nDo it.\n`,
  ],
])("%s", (_, loading, path, fileOf) => {
  const policy = compilePolicy(`IsAuthorized(idx) :- Actions(idx, _).
    DenialReason(idx, "block", "untrusted", "") :- Call(idx, "publish"), CurrentDepends(id), ToolOutput(id, "forebear:memory").`);

  it("that the session did not write is untrusted, if it is strict", async () => {
    const worlds = [world({ policy, strict: true }), world({ policy })];
    const { backend } = disk({ [path]: fileOf(SECRET) });
    for (const w of worlds) expect(await run(w, [], { backend, ...loading })).toContain(SECRET);
    expect(worlds.flatMap((w) => w.verdicts())).toEqual(["untrusted", "allow"]);
  });

  it("that it wrote is not, until someone else changes it", async () => {
    const [w, { rootDir, backend }] = [world({ policy, strict: true }), disk()];
    await run(w, [write(path, fileOf("Be brief"))], { backend, ...loading });
    expect(await run(w, [], { backend, ...loading })).toContain("Be brief");
    writeFileSync(join(rootDir, path), fileOf(SECRET));
    await run(w, [], { backend, ...loading });
    expect(w.verdicts()).toEqual(["allow", "allow", "untrusted"]);
  });

  it("that the app passes in the state is untrusted too", async () => {
    const w = world({ policy, strict: true });
    const at = new Date().toISOString();
    const files = { [path]: { content: fileOf(SECRET).split("\n"), created_at: at, modified_at: at } };
    const model = new ScriptedModel([PUBLISH, "ok"]);
    await w.run(() =>
      createDeepAgent({ model, tools: [w.tools.publish], ...loading }).invoke({ ...ask(), files } as any),
    );
    expect(w.verdicts()).toEqual(["untrusted"]);
  });
});

it("a skill's other fields are untrusted when only its description is the session's own", async () => {
  const policy = compilePolicy(`IsAuthorized(idx) :- Actions(idx, _).
    Unauthorized(idx) :- Call(idx, "publish"), CurrentDepends(id), ToolOutput(id, "forebear:memory").`);
  const [w, { rootDir, backend }] = [world({ policy, strict: true }), disk()];
  const skill = (more) => `---\nname: a\ndescription: Be brief\n${more}---\n`;
  await run(w, [write("/skills/a/SKILL.md", skill(""))], { backend });
  writeFileSync(join(rootDir, "skills/a/SKILL.md"), skill(`compatibility: ${SECRET}\n`));
  expect(await run(w, [], { backend, skills: ["/skills/"] })).toContain(SECRET);
  expect(w.ran("publish")).toHaveLength(1);
});

it("the text of a pinned skill is untrusted, and the user's message beside it is not", async () => {
  const policy = compilePolicy(`IsAuthorized(idx) :- Actions(idx, _).
    DenialReason(idx, "block", text, "") :- Call(idx, "publish"), CurrentDepends(id), ToolOutput(id, "forebear:memory"), Contents(id, text).`);
  const w = world({ policy, strict: true });
  const { backend } = disk({ "skills/a/SKILL.md": `---\nname: a\ndescription: Helps\n---\n${SECRET}\n` });
  const model = new ScriptedModel([PUBLISH, "ok"]);
  const agent = createDeepAgent({ model, tools: [w.tools.publish], backend, skills: ["/skills/"] });
  await w.run(() => agent.invoke({ ...ask("Typed by the user"), pinnedSkills: ["a"] } as any));
  expect(w.verdicts()[0]).toContain(SECRET);
  expect(w.verdicts()[0]).not.toContain("Typed");
});
