import { isIPv4 } from "node:net";
import type { parse } from "tldts";
import { loadTldts } from "./libraries.js";

function parseHost(host: string): ReturnType<typeof parse> {
  return loadTldts().parse(host, { allowPrivateDomains: true, extractHostname: false });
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
