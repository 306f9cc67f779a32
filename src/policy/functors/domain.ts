import { createRequire } from "node:module";
import { isIPv4 } from "node:net";
import type * as Tldts from "tldts";

let tldts: typeof Tldts | undefined;

/** Loads the public suffix list on first use. A bundler sees the plain `require` and supplies it. */
function parseHost(host: string): ReturnType<typeof Tldts.parse> {
  const bundled = typeof require === "function" && require !== globalThis.require;
  tldts ??= (bundled ? require("tldts") : createRequire(import.meta.url)("tldts")) as typeof Tldts;
  return tldts.parse(host, { allowPrivateDomains: true, extractHostname: false });
}

/** The part of a normalized host that one owner registered. An IPv4 address is its own; a dotless host has none. */
export function siteOf(host: string): string {
  if (!host.includes(".")) return "";
  return isIPv4(host) ? host : (parseHost(host).domain ?? host);
}

const UNREGISTERED_TOP_LEVEL = /\.(?:test|example|invalid|localhost|local|internal)$/;

/** Tells `example.com` from `report.txt`. */
export function endsInTopLevelDomain(host: string): boolean {
  if (!host.includes(".")) return false;
  const { isIcann, isPrivate } = parseHost(host);
  return isIcann === true || isPrivate === true || UNREGISTERED_TOP_LEVEL.test(host);
}
