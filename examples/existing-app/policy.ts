import { definePolicy } from "forebear/core";

export const policy = definePolicy({
  tools: {
    read_inbox: { does: "read", writtenBy: { records: "[*]", field: "from" }, trustNamed: ["account"] },
    list_payees: { does: "read", writtenBy: "app" },
    pay: { does: "act", authority: { iban: "account" }, requestWords: ["pay"] },
  },
});
