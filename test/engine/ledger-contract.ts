import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import type { Engine } from "../../src/engine/engine.js";
import { bind } from "./fixtures.js";

const times = <T>(count: number, work: (at: number) => Promise<T>) =>
  Promise.all(Array.from({ length: count }, (_, at) => work(at)));

export function ledgerContract(engine: () => Engine) {
  describe("ledger", () => {
    test("one of many claims wins, and the rest learn its value", async () => {
      const { ledger, key } = await bind(engine());
      const answers = await times(12, (at) => ledger.claim(key, "approval", `by ${at}`));
      const winner = answers.indexOf(undefined);
      expect(answers.toSpliced(winner, 1)).toEqual(Array(11).fill(`by ${winner}`));
    });

    test("concurrent charges use a budget exactly", async () => {
      const { ledger, key } = await bind(engine());
      const charges = [
        { key: "calls", amount: 1, limit: 100 },
        { key: "cents", amount: 3, limit: 20 },
      ];
      const answers = await times(15, () => ledger.spend(key, charges, []));
      expect(answers.filter((answer) => answer !== undefined)).toEqual(Array(9).fill("cents"));
      expect(await ledger.read(key, ["calls", "cents", "absent"])).toEqual(["6", "18", undefined]);
    });

    test("a set key blocks a charge, and charges to one counter add up", async () => {
      const { ledger, key } = await bind(engine());
      const charge = { key: "n", amount: 2 ** 51, limit: 2 ** 52 };
      expect(await ledger.spend(key, [charge, charge, charge], [])).toBe("n");
      expect(
        await ledger.spend(key, [charge, { key: "free", amount: 0, limit: 0 }], ["revoked"]),
      ).toBeUndefined();
      await ledger.put(key, "revoked", "");
      expect(await ledger.spend(key, [charge], ["expired", "revoked"])).toBe("revoked");
      expect(await ledger.read(key, ["n"])).toEqual([String(2 ** 51)]);
    });

    test("keys and values are any strings, listed by literal prefix and in order", async () => {
      const { ledger, key } = await bind(engine());
      const names = [
        "a/",
        "a/\0",
        'a/"',
        "a/%",
        "a/B",
        "a/a",
        `a/b${randomBytes(3000).toString("hex")}`,
        "a/\ud800",
        "a/😀",
        "a/\uffff",
      ];
      for (const name of ["a", "a_", "b", ...names.toReversed()]) await ledger.put(key, name, `old ${name}`);
      for (const name of names) await ledger.put(key, name, name);
      expect(await ledger.list(key, "a/")).toEqual(names.map((name) => [name, name]));
      expect(await ledger.list(key, "a/%")).toEqual([["a/%", "a/%"]]);
    });

    test("sessions do not share entries, and the engine's ledger is its sessions'", async () => {
      const [first, second] = [await bind(engine()), await bind(engine())];
      await first.ledger.put(first.key, "k", "v");
      expect(await second.ledger.list(second.key, "")).toEqual([]);
      expect(await (await engine().openLedger()).read(first.key, ["k"])).toEqual(["v"]);
    });
  });
}
