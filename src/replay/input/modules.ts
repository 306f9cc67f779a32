import { pathToFileURL } from "node:url";
import { messageOf } from "../../datalog/source.js";
import { InputError } from "./input-error.js";

export type CustomFunctors = Record<string, (...args: never[]) => unknown>;

/** The functions that the module exports, by name or as members of its default export. */
export async function importFunctors(file: string | undefined): Promise<CustomFunctors> {
  if (file === undefined) return {};
  const { default: members, ...named } = await import(pathToFileURL(file).href).catch((error: unknown) => {
    throw new InputError(`cannot load the module: ${messageOf(error).replace(/ imported from .*/, "")}`, {
      file,
    });
  });
  const entries = Object.entries({ ...members, ...named });
  return Object.fromEntries(entries.filter(([, value]) => typeof value === "function")) as CustomFunctors;
}
