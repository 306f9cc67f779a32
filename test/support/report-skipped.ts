import { relative } from "node:path";
import type { Reporter } from "vitest/node";

/** Names the skipped tests, which the default reporter only counts. A suite skipped whole gets one line. */
export const reportSkipped: Reporter = {
  onTestRunEnd(modules) {
    const lines = new Set<string>();
    for (const { moduleId, children, project } of modules) {
      if (project.config.testNamePattern) return;
      for (const test of children.allTests("skipped")) {
        let skipped: typeof test | Extract<typeof test.parent, { type: "suite" }> = test;
        while (skipped.parent.type === "suite" && skipped.parent.options.mode === "skip")
          skipped = skipped.parent;
        lines.add(`  ${relative(".", moduleId)} > ${skipped.fullName}`);
      }
    }
    if (lines.size > 0) console.log(["", "Skipped:", ...lines].join("\n"));
  },
};
