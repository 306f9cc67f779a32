/** Each fuzzer, with its number of cases in a quick run and the outcomes that show that it reaches its subject. */
export const TARGETS: Record<string, [file: string, cases: number, outcomes: string[]]> = {
  programs: ["datalog", 1500, ["ok", "syntax", "undeclared", "type", "ungrounded", "arity"]],
  policies: ["datalog", 500, ["ok", "syntax", "undeclared", "type", "ungrounded"]],
  patterns: ["datalog", 1000, ["true", "false", "refused"]],
  jsonPaths: ["texts", 500, ["read", "refused"]],
  yaml: ["texts", 500, ["read", "invalid"]],
  links: ["texts", 500, ["found"]],
  functors: ["texts", 200, ["read"]],
  shell: ["texts", 1000, ["harmless", "unknown", "unparsed"]],
  results: ["texts", 300, ["deny", "ask"]],
  marks: ["records", 40, ["denied"]],
  traces: ["records", 150, ["read", "refused"]],
  wire: ["records", 500, ["allow", "refused"]],
};
