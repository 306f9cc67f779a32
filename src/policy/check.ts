import type { Parsed } from "../datalog/host.js";
import { Depends } from "../datalog/ir.js";
import type { Limits } from "../datalog/limits.js";
import { Run, remember, type Selection, type Store } from "../datalog/run.js";
import { Compound, RECORD_TAG, type Tuple } from "../datalog/values.js";
import type { GraphView, NodeContent, NodeSet, Role } from "./graph-view.js";
import type { Action, Origin, PolicyContext, PolicyQuery } from "./types.js";

/** In the order of the branches of `Action` and `AgentRole` in the prelude. */
export const ACTION_TAGS = { message: 0, tool: 1, http: 2 } as const;
const ROLES: Record<Role, Compound> = {
  llm: new Compound(0, []),
  system: new Compound(1, []),
  user: new Compound(2, []),
  agent: new Compound(3, []),
};

/** A `Message` record. An unset role reads as the wire protocol's default, the system's. */
export function messageRecord(
  { text, tools, agent, role, entity }: NodeContent,
  principal: string,
): Compound {
  const toolsJson = tools?.length ? JSON.stringify(tools, ["name", "arguments"]) : "[]";
  return new Compound(RECORD_TAG, [
    text ?? "",
    toolsJson,
    agent ?? "",
    ROLES[role ?? "system"],
    entity ?? "",
    principal,
  ]);
}

function actionValue(action: Action, principal: string): Compound {
  if (action.kind === "tool") return new Compound(ACTION_TAGS.tool, [action.name, action.args]);
  if (action.kind === "message") return new Compound(ACTION_TAGS.message, [messageRecord(action, principal)]);
  const headers = JSON.stringify(action.headers.map(([key, value]) => ({ key, value })));
  return new Compound(ACTION_TAGS.http, [action.url, action.body, headers]);
}

/** Characters of text whose parsed forms one session keeps, and what an entry counts for beyond its text. */
const PARSED_CAPACITY = 16 * 1024 * 1024;
const PARSED_OVERHEAD = 512;

/** Several times what the slowest reader, YAML's, needs. */
const READING_MS_PER_CHARACTER = 0.01;

/** What a policy has worked out about one session graph. It lives as long as the graph does. */
class GraphMemory {
  readonly rows: Store = new Map();
  readonly rowsByContext = new WeakMap<PolicyContext, Store>();
  /** How many nodes the graph had at the last check. */
  met = 0;
  readonly #parsed: Store = new Map();
  #parsedSize = 0;

  parse<Form>(parser: Parsed<Form>, text: string): Form {
    const forms = remember(this.#parsed, parser, () => new Map<string, Form>());
    const known = forms.get(text);
    if (known !== undefined || forms.has(text)) return known!;
    const form = parser.parse(text);
    forms.set(text, form);
    this.#parsedSize += text.length + PARSED_OVERHEAD;
    if (this.#parsedSize > PARSED_CAPACITY) {
      this.#parsed.clear();
      this.#parsedSize = 0;
    }
    return form;
  }
}

/** What one policy remembers between checks. It keeps neither graphs nor contexts alive. */
export class PolicyMemory {
  readonly graphs = new WeakMap<GraphView, GraphMemory>();
  readonly contexts = new WeakMap<PolicyContext, Store>();
}

function obtain<Key extends object, Item>(items: WeakMap<Key, Item>, key: Key, Create: new () => Item): Item {
  let item = items.get(key);
  if (!item) items.set(key, (item = new Create()));
  return item;
}

/** The evaluation of one query. The built-in relations read their rows from it. */
export class Check extends Run {
  readonly query: PolicyQuery;
  readonly actionRows: readonly Tuple[];
  /** By action. Empty unless the policy reads them. */
  readonly origins: readonly Origin[][];
  readonly #memory: PolicyMemory;
  #graphMemory: GraphMemory | undefined;
  #ancestors: NodeSet | undefined;
  #unreleasedAncestors: NodeSet | undefined;
  /** The tool's arguments as last parsed: most checks parse nothing else. */
  #argumentsParser: Parsed | undefined;
  #argumentsForm: unknown;

  constructor(
    query: PolicyQuery,
    memory: PolicyMemory,
    limits: Required<Limits>,
    selection: Selection | undefined,
    origins: readonly Origin[][] = [],
  ) {
    super(limits, query.graph.nodes, selection);
    this.query = query;
    this.origins = origins;
    this.#memory = memory;
    this.actionRows = query.actions.map((action, index) => [
      index,
      actionValue(action, query.context.principal ?? ""),
    ]);
  }

  get ancestors(): NodeSet {
    return (this.#ancestors ??= this.query.graph.ancestors(this.query.current));
  }

  get unreleasedAncestors(): NodeSet {
    return (this.#unreleasedAncestors ??= this.query.graph.unreleasedAncestors(this.query.current));
  }

  /** True if the graph has grown since the last check. A time limit leaves room for reading what is new once. */
  meetNewNodes(): boolean {
    const memory = this.#ofGraph;
    const { nodes } = this.query.graph;
    if (memory.met === nodes.length) return false;
    for (; memory.met < nodes.length; memory.met++)
      this.prolong((nodes[memory.met]!.content.text?.length ?? 0) * READING_MS_PER_CHARACTER);
    return true;
  }

  get #ofGraph(): GraphMemory {
    return (this.#graphMemory ??= obtain(this.#memory.graphs, this.query.graph, GraphMemory));
  }

  override store(depends: number): Store {
    if (depends & Depends.query) return this.own;
    if (depends === Depends.log) return this.#ofGraph.rows;
    const stores = depends & Depends.log ? this.#ofGraph.rowsByContext : this.#memory.contexts;
    return obtain(stores, this.query.context, Map<object, unknown>);
  }

  override parse<Form>(parser: Parsed<Form>, text: string): Form {
    this.spend(text.length >> 6);
    const action = this.query.actions[0];
    if (action?.kind === "http" && text === action.body) return super.parse(parser, text);
    if (action?.kind !== "tool" || text !== action.args) return this.#ofGraph.parse(parser, text);
    if (!this.#argumentsParser) {
      this.#argumentsForm = parser.parse(text);
      this.#argumentsParser = parser;
    }
    return parser === this.#argumentsParser ? (this.#argumentsForm as Form) : super.parse(parser, text);
  }
}
