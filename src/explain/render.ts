import type { SessionRecord } from "../engine/engine.js";
import { renderPage } from "./page.js";
import { buildReport } from "./report.js";
import { renderText } from "./text.js";

export function render(record: SessionRecord, format: "html" | "text"): string {
  const report = buildReport(record);
  return format === "html" ? renderPage(report) : renderText(report);
}
