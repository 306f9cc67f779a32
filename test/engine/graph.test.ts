import fc from "fast-check";
import { expect, test } from "vitest";
import { resolveBatch } from "../../src/engine/graph/batch.js";
import { applyGrowth, growthSince } from "../../src/engine/graph/growth.js";
import {
  EMPTY_SET,
  hasIndex,
  sizeOf,
  someIndex,
  union,
  withIndex,
} from "../../src/engine/graph/index-set.js";
import { cellsOf, SessionGraph } from "../../src/engine/graph/session-graph.js";
import { withNotes } from "../../src/policy/node-notes.js";

const KEY = { tenant: "t", id: "s" };
const ascending = (numbers) => [...numbers].sort((a, b) => a - b);

function add(graph, alias, inputs, content = {}) {
  return resolveBatch(graph, KEY, "p", [{ alias, content, inputs }])[0];
}

function members(set) {
  const found = [];
  set.some((node) => void found.push(node.index));
  return found;
}

test("index sets agree with plain sets", () => {
  const index = fc.oneof(fc.nat(70), fc.nat(3000), fc.nat(200_000));
  const steps = fc.array(fc.tuple(fc.nat(), fc.nat(), index), { maxLength: 80, size: "max" });
  fc.assert(
    fc.property(steps, (operations) => {
      const sets = [{ set: EMPTY_SET, plain: new Set<number>() }];
      for (const [first, second, added] of operations) {
        const [a, b] = [sets[first % sets.length], sets[second % sets.length]];
        const set = withIndex(union(a.set, b.set), added);
        const plain = new Set([...a.plain, ...b.plain, added]);
        const visited = [];
        someIndex(set, (member) => void visited.push(member));
        expect(visited).toEqual(ascending(plain));
        expect(sizeOf(set)).toBe(plain.size);
        expect(operations.filter(([, , probe]) => hasIndex(set, probe) !== plain.has(probe))).toEqual([]);
        sets.push({ set, plain });
      }
    }),
    { seed: 1, numRuns: 100 },
  );
});

test("ancestry agrees with a walk over generated graphs", () => {
  const step = fc.record({
    like: fc.nat(),
    keep: fc.nat(8),
    extra: fc.array(fc.nat(), { maxLength: 3 }),
    release: fc.nat(9),
  });
  fc.assert(
    fc.property(fc.array(step, { minLength: 300, maxLength: 400 }), (steps) => {
      const graph = new SessionGraph();
      const plain = [];
      for (const [at, { like, keep, extra, release }] of steps.entries()) {
        const inputs = at
          ? [...new Set([...plain[like % at].inputs.slice(0, keep), ...extra.map((n) => n % at)])]
          : [];
        const released = release === 0;
        const id = add(
          graph,
          `n${at}`,
          inputs.map((input) => plain[input].id),
          released ? { metadata: withNotes({ released }) } : {},
        );
        const all = new Set(inputs.flatMap((input) => [input, ...plain[input].all]));
        const unreleased = new Set(
          released ? [] : inputs.flatMap((input) => [input, ...plain[input].unreleased]),
        );
        plain.push({ id, inputs, all, unreleased });
        const current = [at, like % (at + 1)];
        const nodes = current.map((index) => graph.nodes[index]);
        const expected = (kind) => ascending(new Set(current.flatMap((index) => [...plain[index][kind]])));
        expect(members(graph.ancestors(nodes))).toEqual(expected("all"));
        expect(members(graph.unreleasedAncestors(nodes))).toEqual(expected("unreleased"));
        expect(cellsOf(nodes[0].inputs).map((cell) => cell.source.index)).toEqual(inputs);
      }
    }),
    { seed: 2, numRuns: 8 },
  );
});

test("interleaved conversations with parallel calls take a few cells per message", () => {
  const graph = new SessionGraph();
  const histories = Array.from({ length: 5 }, (_, run) => [add(graph, `user${run}`, [])]);
  for (let step = 0; step < 500; step++) {
    const history = histories[step % histories.length];
    const request = add(graph, `ai${step}`, history);
    history.push(request, ...[0, 1, 2].map((call) => add(graph, `tool${step}.${call}`, [request])));
  }
  expect(graph.cells.length).toBeLessThan(graph.nodes.length * 1.5);
  expect(graph.ancestors([graph.nodes.at(-1)]).size).toBe(398);
});

test("a rejected batch leaves no node or list behind", () => {
  const graph = new SessionGraph();
  const [a, b] = [add(graph, "a", []), add(graph, "b", [])];
  add(graph, "c", [a]);
  const before = graph.extent;
  const batch = [
    { alias: "d", content: {}, inputs: [b, a] },
    { alias: "e", content: {}, inputs: [a, "d", a] },
  ];
  expect(() => resolveBatch(graph, KEY, "p", batch)).toThrow(/same input twice/);
  expect(graph.extent).toEqual(before);
  expect(members(graph.ancestors([graph.find(add(graph, "f", [b, a]))]))).toEqual([0, 1]);
  expect(graph.cells.map((cell) => cell.index)).toEqual([0, 1, 2]);
});

test("long lists keep their own inputs through forks, other entities and rejected batches", () => {
  const step = fc.record({
    like: fc.nat(),
    drop: fc.nat(3),
    extra: fc.array(fc.nat(), { maxLength: 3 }),
    entity: fc.constantFrom(undefined, undefined, undefined, "other"),
    rejected: fc.boolean(),
  });
  fc.assert(
    fc.property(fc.array(step, { minLength: 60, maxLength: 80 }), (steps) => {
      const graph = new SessionGraph();
      const ids = Array.from({ length: 40 }, (_, at) => add(graph, `first ${at}`, []));
      const lists = [ids.slice(0, 30)];
      steps.forEach(({ like, drop, extra, entity, rejected }, at) => {
        const start = lists[like % lists.length];
        const added = extra.map((pick) => ids[pick % ids.length]);
        const inputs = [...new Set([...start.slice(0, start.length - drop), ...added])];
        if (rejected) {
          const twice = ["a", "b"].map((alias) => ({ alias, content: { entity }, inputs }));
          const broken = { alias: "c", content: {}, inputs: ["nowhere"] };
          expect(() => resolveBatch(graph, KEY, "p", [...twice, broken])).toThrow("nowhere");
        }
        const id = add(graph, `node ${at}`, inputs, { entity });
        const cells = cellsOf(graph.find(id)!.inputs);
        expect(cells.map((cell) => [cell.source.id, cell.entity])).toEqual(
          inputs.map((input) => [input, entity]),
        );
        expect(cells.every((cell) => graph.cells[cell.index] === cell)).toBe(true);
        ids.push(id);
        lists.push(inputs);
      });
    }),
    { seed: 1, numRuns: 30 },
  );
});

test("batches written against a stale graph replay to the same ancestry", () => {
  const [first, second, reader] = [new SessionGraph(), new SessionGraph(), new SessionGraph()];
  const root = add(first, "root", []);
  applyGrowth(second, growthSince(first, reader.extent));
  const log = [growthSince(first, reader.extent)];
  const shared = first.extent;
  const answers = [first, second].map((graph, writer) => {
    const ids = resolveBatch(graph, KEY, "p", [
      { alias: `answer${writer}`, content: {}, inputs: [root, "both", `own${writer}`] },
      { alias: "both", content: {}, inputs: [root] },
      { alias: `own${writer}`, content: {}, inputs: ["both"] },
    ]);
    log.push(growthSince(graph, shared));
    return ids;
  });
  for (const growth of log) applyGrowth(reader, JSON.parse(JSON.stringify(growth)));
  expect(reader.nodes).toHaveLength(6);
  for (const [answer, both, own] of answers) {
    expect(cellsOf(reader.find(answer).inputs).map((cell) => cell.source.id)).toEqual([root, both, own]);
  }
});
