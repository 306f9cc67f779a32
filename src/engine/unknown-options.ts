import { suggestName } from "../datalog/source.js";

/**
 * Warns of each option that is not `known`, since a misspelled limit or store would silently do nothing. It is no
 * error, because programs may pass a larger object of settings. Values are never shown: they may be secrets.
 */
export function warnOfUnknownOptions<Options extends object>(
  owner: string,
  options: Options | undefined,
  known: readonly (keyof Options & string)[],
): void {
  if (typeof options !== "object" || options === null) return;
  for (const name of Object.keys(options)) {
    if (known.some((each) => each === name)) continue;
    const hint = suggestName(name, known) || ` Its options are ${known.join(", ")}.`;
    process.emitWarning(`${owner} ignores the unknown option ${JSON.stringify(name)}.${hint}`, {
      type: "ForebearWarning",
      code: "FOREBEAR_UNKNOWN_OPTION",
    });
  }
}
