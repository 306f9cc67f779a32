import { isDeepStrictEqual } from "node:util";
import type { Computation } from "../../provenance/computation.js";
import { type Config, taskIdOf } from "../hooks/shapes.js";
import type { SavedCall } from "./saved-calls.js";
import type { Task } from "./task.js";

export type Ending = NonNullable<SavedCall["ending"]>;

/** One call's entry among those of its graph node, which runs again from its start after a pause. */
export class CallJournal {
  readonly #task: Task;
  readonly #body: Computation;
  readonly #config: Config | undefined;
  /** A ToolNode made the call, so its key names the call itself. Other keys only count calls. */
  readonly #isDispatched: boolean;
  #given = "";
  #json = "";
  /** The arguments survive being saved as JSON. */
  #isPlain = false;

  constructor(task: Task, body: Computation, config: Config | undefined, isDispatched: boolean) {
    this.#task = task;
    this.#body = body;
    this.#config = config;
    this.#isDispatched = isDispatched;
  }

  /**
   * The attempt before the pause, if this one must follow it. With an `ending`, the call is not to run again.
   * Without, it is to have those arguments: a default such as a random id would never match its approval.
   */
  async open(given: string, args: unknown, json: string): Promise<SavedCall | undefined> {
    this.#given = given;
    this.#isPlain = isDeepStrictEqual(args, JSON.parse(json));
    const counters = this.#task.countersOf(this.#config);
    const calls = (await this.#task.savedCalls()) ?? [];
    for (const { ending } of calls)
      if (ending?.draws && ending.taskId === taskIdOf(this.#config)) counters?.skip(ending.draws);
    const saved = calls.find(
      (call) => call.key === this.#body.key && (call.given === given || (this.#isDispatched && call.ending)),
    );
    const followed = saved?.ending || (this.#isPlain && saved?.json !== json) ? saved : undefined;
    this.#json = followed?.json ?? json;
    return followed;
  }

  /** Without an `outcome`, the call is what pauses the node. */
  save(approvedBy: string | undefined, outcome?: Pick<Ending, "returned" | "thrown">): void {
    if (!outcome && !this.#isPlain) return;
    const [task, body, config] = [this.#task, this.#body, this.#config];
    const draws = task.countersOf(config)?.drawnIn(body);
    const ending = outcome && {
      ...outcome,
      inputs: body.inputs(),
      approvedBy,
      taskId: taskIdOf(config),
      draws,
    };
    const once = approvedBy !== undefined || (this.#isDispatched && outcome !== undefined);
    task.note({ key: body.key, given: this.#given, json: this.#json, once, ...(ending && { ending }) });
  }
}
