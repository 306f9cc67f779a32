import { asciiLower } from "./strings.js";
import { normalizeHost } from "./url.js";

/** No quotes, `%` or `!`: each lets an address at one domain route mail to another. */
const ADDRESS = /^([\p{L}\p{N}\p{M}.#$&'*+/=?^_`{|}~-]+)@([\p{L}\p{N}\p{M}._-]+)$/u;
const WITH_NAME = /^(?:"[^"\\@\p{Cc}]*" *|[^"<>@,;:\p{Cc}]*)<([^<>]*)>$/u;

/** `a@b.test` or `Name <a@b.test>` as a bare address in lower case. `""` unless `text` is exactly one address. */
export function emailAddress(text: string): string {
  const trimmed = text.trim();
  const [, local = "", domain = ""] = ADDRESS.exec(WITH_NAME.exec(trimmed)?.[1] ?? trimmed) ?? [];
  const host = normalizeHost(domain);
  return host === "" ? "" : `${asciiLower(local)}@${host}`;
}

/** An address with no normal form stays as written. */
export const comparableEmail = (address: string): string => emailAddress(address) || address;

export function emailDomain(text: string): string {
  return emailAddress(text).split("@")[1] ?? "";
}

/** The entries of a field such as `To`. One that is not an address stays as written, so that a rule sees it. */
export function recipients(field: string): string[] {
  const entries = field.match(/(?:"[^"\\@\n\r]*"|[^,;\n\r])+/g) ?? [];
  return entries.map((entry) => emailAddress(entry) || entry.trim()).filter((entry) => entry !== "");
}
