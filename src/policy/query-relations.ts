/** The relations that describe the check itself and the session that it is made in. */

import { Depends, type View } from "../datalog/ir.js";
import { Cost } from "../datalog/order.js";
import { type Run, remember } from "../datalog/run.js";
import { indexKey, Table } from "../datalog/table.js";
import type { Tuple } from "../datalog/values.js";
import type { Check } from "./check.js";
import type { Origin, PolicyContext } from "./types.js";

function ofQuery(rowsOf: (check: Check) => readonly Tuple[]): View {
  const access = { rows: rowsOf as (run: Run) => readonly Tuple[] };
  return {
    depends: Depends.query,
    cost: (bound) => (bound.includes(true) ? Cost.lookup : Cost.few),
    access: () => access,
  };
}

function ofContext(rowsOf: (context: PolicyContext) => readonly Tuple[], scanCost: number = Cost.few): View {
  return {
    depends: Depends.context,
    cost: (bound) => (bound.includes(false) ? scanCost : Cost.lookup),
    access({ bound }) {
      const key = indexKey(bound);
      return {
        rows(run, probe) {
          const table = remember(run.store(Depends.context), rowsOf, () => {
            const filled = new Table();
            for (const row of rowsOf((run as Check).query.context)) filled.add(row);
            return filled;
          });
          return table.find(key, probe);
        },
      };
    },
  };
}

const ofOrigins = (rest: (origin: Origin) => string[]): View =>
  ofQuery(({ origins }) =>
    origins.flatMap((each, index) =>
      each.map((origin) => [index, origin.path, origin.value, ...rest(origin)]),
    ),
  );

const oneRow = (value: string | undefined): Tuple[] => (value ? [[value]] : []);

export const ACTIONS: View = ofQuery((check) => check.actionRows);

export const QUERY_VIEWS: Record<string, View> = {
  Actions: ACTIONS,
  ActionMetadata: ofQuery(({ query }) =>
    query.actions.flatMap(({ facts = [] }, index) => facts.map(([rel, a, b = ""]) => [index, rel, a, b])),
  ),
  Origin: ofOrigins(({ node = "", author = "", trust }) => [node, author, trust]),
  OriginReason: ofOrigins(({ reason }) => [reason]),
  PolicyMetadata: ofContext(({ facts }) => facts.map(([rel, a, b = ""]) => [rel, a, b]), Cost.smallIndexed),
  Principal: ofContext(({ principal }) => oneRow(principal)),
  PrincipalRole: ofContext(({ principal, roles }) =>
    principal ? roles.map((role) => [principal, role]) : [],
  ),
  TenantId: ofContext(({ tenant }) => oneRow(tenant)),
  Entity: ofContext(({ entity }) => oneRow(entity)),
};
