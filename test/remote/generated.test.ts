import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { expect, test } from "vitest";
import { scratchDirectory } from "./servers.js";

function filesIn(directory: string) {
  const names = readdirSync(directory, { recursive: true, encoding: "utf8" }).filter((name) =>
    name.endsWith(".ts"),
  );
  return Object.fromEntries(names.map((name) => [name, readFileSync(join(directory, name), "utf8")]));
}

test("the generated code is what the .proto files give", () => {
  const output = scratchDirectory();
  const PATH = resolve("node_modules/.bin") + delimiter + process.env.PATH;
  execFileSync("buf", ["generate", "--output", output], { env: { ...process.env, PATH } });
  expect(filesIn("src/remote/generated")).toEqual(filesIn(join(output, "src/remote/generated")));
});
