import { CALL_STEPS, checkedResult } from "./expressions.js";
import type { Generator } from "./host.js";
import type { View } from "./ir.js";
import { Cost } from "./order.js";
import type { Run } from "./run.js";
import type { Datum } from "./values.js";

/** Presents a generator as a relation. Its inputs that are constants are parsed once, when a rule is planned. */
export function generatorView({ inputs, outputs, rows }: Generator): View {
  return {
    depends: 0,
    cost: () => Cost.generator,
    access({ constants }) {
      const readers = inputs.map((parameter, column): ((run: Run, value: Datum) => unknown) => {
        const constant = constants[column];
        if (typeof parameter === "string") return (_, value) => value;
        if (constant === undefined) return (run, value) => run.parse(parameter, value as string);
        const form = parameter.parse(constant as string);
        return () => form;
      });
      return {
        rows(run, probe) {
          if (typeof probe[0] === "string") run.spend(probe[0].length >> 6);
          const found = rows(...(readers.map((read, column) => read(run, probe[column]!)) as never[]));
          run.countValues(found.length);
          run.spend(CALL_STEPS + found.length);
          return found.map((values) => {
            const row = probe.slice();
            for (let index = 0; index < outputs.length; index++) {
              row[inputs.length + index] = checkedResult(values[index], outputs[index]!);
            }
            return row;
          });
        },
      };
    },
  };
}
