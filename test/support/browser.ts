import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { type Browser, chromium, type Page } from "playwright-core";

export const chromiumPath =
  process.env.CHROMIUM_PATH ||
  (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((directory) => ["chromium", "chromium-browser"].map((name) => join(directory, name)))
    .find(existsSync);
if (!chromiumPath) console.warn("Skipping the browser tests: put chromium on PATH or set CHROMIUM_PATH.");

const FLAGS = ["gpu", "quic", "background-networking", "component-update", "sync"].map(
  (part) => `--disable-${part}`,
);

export const PHONE = { viewport: { width: 390, height: 800 }, hasTouch: true };

export const launchBrowser = (): Promise<Browser> =>
  chromium.launch({ executablePath: chromiumPath, args: [...FLAGS, "--no-first-run"] });

/** What axe finds against WCAG 2.2 AA and its own best practices. */
export async function accessibilityProblems(page: Page): Promise<string[]> {
  await page.evaluate(axe.source);
  const { violations }: axe.AxeResults = await page.evaluate(
    `axe.run({ resultTypes: ["violations"], rules: { "target-size": { enabled: true } } })`,
  );
  return violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 160)}`));
}

/** The buttons and fields on show that are too small for a finger. */
export const smallControls = (page: Page): Promise<string[]> =>
  page
    .locator("button:visible, input:not([type=checkbox]):visible, summary:visible")
    .evaluateAll((controls) =>
      controls
        .filter((control) => control.getBoundingClientRect().height < 44)
        .map(({ outerHTML }) => outerHTML),
    );

/** With SCREENSHOTS=DIRECTORY, saves what the page shows. */
export async function snap(page: Page, name: string, fullPage = false): Promise<void> {
  const folder = process.env.SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`), fullPage });
}
