// With EXPLAIN_SCREENSHOTS=DIRECTORY it also saves what it sees. docs/explain.png is its supervisor.png.
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { explainSession } from "forebear";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { converse, supervise } from "./sample.js";

const executablePath =
  process.env.CHROMIUM_PATH ||
  (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((directory) => ["chromium", "chromium-browser"].map((name) => join(directory, name)))
    .find(existsSync);
if (!executablePath) console.warn("Skipping the browser tests: put chromium on PATH or set CHROMIUM_PATH.");

const FLAGS = ["gpu", "quic", "background-networking", "component-update", "sync"].map(
  (part) => `--disable-${part}`,
);

describe.skipIf(!executablePath)("the page in Chromium", () => {
  let browser: Browser;
  let directory: string;
  beforeAll(async () => {
    directory = mkdtempSync(join(tmpdir(), "forebear-explain-"));
    browser = await chromium.launch({ executablePath, args: [...FLAGS, "--no-first-run"] });
  });
  afterAll(async () => {
    await browser?.close();
    rmSync(directory, { recursive: true });
  });

  /** Fails the test if the page logs anything, throws or asks for any other file. */
  async function open(name: string, html: string, options = {}) {
    const file = join(directory, `${name}.html`);
    writeFileSync(file, html);
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
    const problems = [];
    page.on("console", (message) => problems.push(message.text()));
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("request", (request) => request.isNavigationRequest() || problems.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(problems).toEqual([]);
    });
    await page.goto(pathToFileURL(file).href);
    const { EXPLAIN_SCREENSHOTS } = process.env;
    if (EXPLAIN_SCREENSHOTS) await page.screenshot({ path: join(EXPLAIN_SCREENSHOTS, `${name}.png`) });
    return page;
  }

  const inView = (page, selector) =>
    page
      .locator(selector)
      .evaluate(
        (element) =>
          element.getBoundingClientRect().top > 0 && element.getBoundingClientRect().bottom <= innerHeight,
      );

  test("opens on the first denial, with its rule, its path and the grants", async () => {
    const page = await open("supervisor", await supervise({ id: "customer-story" }, explainSession));
    expect(await page.locator("aside .rule").innerText()).toMatch(
      /^\/\/ @deny_message.*ToolOutput\(id, "read_contract"\)\.$/s,
    );
    expect(await page.locator("aside .place").innerText()).toBe("policy.dl:5");
    const path = await page.locator(".row.on-path .agent").allTextContents();
    expect([path[0], path.at(-1), path.includes("reviewer")]).toEqual(["researcher", "supervisor", false]);
    expect(await page.locator(".row.on-path").first().textContent()).toContain("CONFIDENTIAL");
    expect((await page.locator("#trail").boundingBox()).height).toBeGreaterThan(100);
    expect((await page.locator("nav .grant").allInnerTexts()).join()).toMatch(
      /read_contract\s+customer\s+"northwind"\s+calls\s+1 of 3/,
    );
  });

  test("shows one agent's conversation, and a message in full", async () => {
    const page = await open("dark", await supervise({}, explainSession), { colorScheme: "dark" });
    await page.getByRole("button", { name: "reviewer" }).click();
    const labels = await page.locator(".row:visible .label").allTextContents();
    expect(labels).toEqual(["task", "model", "search_news result", "model"]);
    await page.locator(".row:visible").nth(2).click();
    await expect
      .poll(() => page.locator("aside pre").allInnerTexts())
      .toEqual(["Northwind opens two distribution centres.", '{"topic":"northwind"}']);
    await page.locator("nav a").click();
    await expect.poll(() => page.locator("#graph").isVisible()).toBe(true);
  });

  test("fits a phone", async () => {
    const page = await open("phone", await supervise({}, explainSession), {
      viewport: { width: 390, height: 1400 },
    });
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(390);
  });

  test("keeps text as text, and spells out what would hide or reorder it", async () => {
    const text = `"'></template></pre></title></script><img src=x onerror=console.log(1)><script>console.log(2)</script>&lt;`;
    const page = await open("hostile", await converse(2, `${text}\u202e\0`, explainSession));
    const shown = `${text}\\u202e\\u0000`;
    expect(await page.locator("h1").textContent()).toBe(`${shown} 2`);
    await page.locator("#row-2").click();
    await expect.poll(() => page.locator("aside pre").first().textContent()).toBe(shown);
    expect([await page.locator("img").count(), await page.locator("script").count()]).toEqual([0, 1]);
  });

  test("stays usable at 2,000 messages", async () => {
    const page = await open("long", await converse(999, "lookup", explainSession));
    expect([await page.locator(".row").count(), await page.locator("[data-edge]").count()]).toEqual([
      2000, 1999,
    ]);
    expect([await inView(page, "#row-2000"), await inView(page, "#dot-2000")]).toEqual([true, true]);
    await page.locator("aside .path a").first().click();
    expect([await inView(page, "#row-3.on-path"), await page.locator("aside .rule").isVisible()]).toEqual([
      true,
      true,
    ]);
    await page.getByRole("searchbox").fill("RESULT 700.");
    expect(await page.locator(".row:visible .number").allTextContents()).toEqual(["1403"]);
  });
});
