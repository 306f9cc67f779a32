import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const fromRoot = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** A module of the checkout as this run has compiled it, which starts several times faster than with tsx. */
export const compiled = (name) => `${process.env.FOREBEAR_TEST_COMPILED}/${name}.js`;

/** The environment of a child that must see none of the user's keys. */
export const bareEnv = { PATH: process.env.PATH, NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE };

/** Runs an example, and gives what it printed. */
export async function runExample(name, args: string[] = [], { env = {}, cwd = fromRoot("") } = {}) {
  const command = [compiled(`examples/${name}`), ...args];
  const options = { cwd, env: { ...bareEnv, ...env }, timeout: 50_000 };
  return (await promisify(execFile)(process.execPath, command, options)).stdout;
}

/** `forebear serve` on a free loopback port. */
export async function startServer() {
  const args = [fromRoot("dist/cli/main.js"), "serve", "--insecure", "--no-auth", "--port", "0"];
  const server = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "inherit"] });
  const [line] = await once(createInterface({ input: server.stdout }), "line");
  return { url: JSON.parse(line).url as string, stop: () => (server.kill(), once(server, "exit")) };
}
