import { EngineError, localEngine } from "forebear";
import { afterAll } from "vitest";

const url = process.env.FOREBEAR_TEST_ENGINE;

/** The suite runs on the embedded engine, and again on a server when FOREBEAR_TEST_ENGINE holds its URL. */
export const isRemote = Boolean(url);
export const engine = url ? (await import("forebear/remote")).remoteEngine({ url }) : localEngine();

afterAll(() => engine.close());

/** `engine`, except that a call of a bound session's `method` fails whenever `fails` says so. */
export function faultyEngine(
  method,
  fails,
  error = () => new EngineError("unavailable", "The engine is down."),
) {
  return observedEngine((name, args) => {
    if (name === method && fails(...args)) throw error();
  });
}

/** `engine`, with `before` awaited ahead of each call of a bound session. */
export function observedEngine(before) {
  const forward = (target, name) =>
    typeof target[name] === "function" ? target[name].bind(target) : target[name];
  const observe = (bound) =>
    new Proxy(bound, {
      get: (target, name) =>
        name === "resolve" || name === "check"
          ? async (...args) => (await before(name, args), target[name](...args))
          : forward(target, name),
    });
  return new Proxy(engine, {
    get: (target, name) =>
      name === "bind" ? async (binding) => observe(await target.bind(binding)) : forward(target, name),
  });
}
