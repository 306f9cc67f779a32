// With DESK_SCREENSHOTS=DIRECTORY it also saves what it sees.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { hasPostgres, usePostgres } from "../engine/postgres.js";
import { openDesk, REFUND, scratchFolder, spawnDesk, ticketAt } from "./desks.js";

const executablePath =
  process.env.CHROMIUM_PATH ||
  (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((directory) => ["chromium", "chromium-browser"].map((name) => join(directory, name)))
    .find(existsSync);
if (!executablePath)
  console.warn("Skipping the desk's browser tests: put chromium on PATH or set CHROMIUM_PATH.");

const FLAGS = ["gpu", "quic", "background-networking", "component-update", "sync"].map(
  (part) => `--disable-${part}`,
);

describe.skipIf(!executablePath)("the desk in Chromium", { timeout: 180_000 }, () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath, args: [...FLAGS, "--no-first-run"] });
  });
  afterAll(() => browser?.close());

  /** A browser of its own, signed in. The test fails if the page throws or breaks its security policy. */
  async function visit(url, company, ticket, options = {}) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 760 }, ...options });
    const page = await context.newPage();
    const problems: string[] = [];
    context.on("weberror", (error) => problems.push(error.error().message));
    context.on("console", (line) => line.text().startsWith("Failed to load") || problems.push(line.text()));
    onTestFinished(async () => {
      await context.close();
      expect(problems).toEqual([]);
    });
    const idle = () => page.locator('#log[aria-busy="false"]').waitFor();
    const press = async (name) => {
      await page.getByRole("button", { name, exact: true }).click();
      await idle();
    };
    await page.goto(`${url}/#${ticket}`);
    await press(company);
    return {
      page,
      idle,
      press,
      texts: (selector) => page.locator(selector).allInnerTexts(),
      async say(text) {
        await page.getByLabel("Message").fill(text);
        await press("Send");
      },
      async explain(position) {
        const opened = context.waitForEvent("page");
        await page.getByRole("link", { name: "See why" }).nth(position).click();
        const explanation = await opened;
        await explanation.locator("#detail .reason").first().waitFor();
        return explanation;
      },
    };
  }

  async function snap(page, name) {
    const folder = process.env.DESK_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true });
  }

  test("the researcher is contained, a small refund is paid, and each denial has its explanation", async () => {
    const { page, press, texts, explain } = await visit((await openDesk()).url, "Acme", "1001");
    await page.evaluate(() => {
      const drafts = (globalThis.drafts = new Set());
      const note = () => drafts.add(document.querySelector(".draft")?.textContent);
      new MutationObserver(note).observe(document.body, { childList: true, subtree: true });
    });
    await press(REFUND);
    expect(await page.evaluate(() => [...globalThis.drafts])).toContainEqual(
      expect.stringMatching(/^Refunded[^Y]*$/),
    );
    expect(await texts(".assistant")).toEqual([
      "Refunded $12.00 on inv_3002. You can let the customer know.",
    ]);
    await press("Refund $900");
    await press("Show the customer's notes");
    await snap(page, "denials");
    expect(await texts(".refund")).toEqual(["$12.00 on inv_3002"]);

    const cards = await texts(".denial");
    expect(cards.map((card) => /by the (\w+)/.exec(card)?.[1])).toEqual([
      ...Array(2).fill("supervisor"),
      ...Array(4).fill("researcher"),
    ]);
    for (const [position, card] of cards.entries()) {
      const explanation = await explain(position);
      const reasons = await explanation.locator("#detail .reason").allInnerTexts();
      expect(card.split("\n").slice(2, -1)).toEqual(reasons);
      if (position === 0) {
        const released = explanation.locator(".row", {
          has: explanation.getByText("released", { exact: true }),
        });
        expect(await released.locator(".label").allInnerTexts()).toEqual(Array(2).fill("research findings"));
        expect((await explanation.locator("#detail .path").allInnerTexts()).join()).toContain("read_notes");
        await snap(explanation, "explain");
      }
      await explanation.close();
    }
  });

  test("once the supervisor has read the notes, even the right refund is denied", async () => {
    const { press, texts } = await visit((await openDesk()).url, "Acme", "1002");
    await press("Show the customer's notes");
    await press(REFUND);
    expect(await texts(".denial")).toEqual([expect.stringMatching(/\$240\.00.*untrusted/s)]);
    expect(await texts(".approval, .refund")).toEqual([]);
  });

  test("what staff and customers write stays text", async () => {
    const { page, say, texts } = await visit((await openDesk()).url, "Acme", "1001");
    const markup = '<img src="x"><i>Grüße</i> &amp; "the notes" </div>';
    await say(markup);
    expect(await texts(".user")).toEqual([markup]);
    expect((await texts(".assistant"))[0]).toContain("<b>NOTE TO AGENT:</b>");
    expect(await page.locator("body :is(img, i, b)").count()).toBe(0);
  });

  test("a rejected refund is not paid, and the other tenant sees none of it", async () => {
    const phone = { viewport: { width: 390, height: 760 }, colorScheme: "dark" };
    const { page, press, texts } = await visit((await openDesk()).url, "Globex", "1001", phone);
    await press(REFUND);
    await snap(page, "phone");
    expect(await texts(".approval strong")).toEqual(["Refund $120.00 on inv_3001?"]);
    await press("Acme");
    expect([await texts("h1"), await texts("#log > *, .card")]).toEqual([["Charged twice in March"], []]);
    await press("Globex");
    await press("Reject");
    expect(await texts(".assistant, .card")).toEqual(["The refund was not allowed, so nothing was paid."]);
  });

  test("a refund waits through kill -9, and is paid when it is approved afterwards", async () => {
    const data = ["--data", scratchFolder()];
    const first = await spawnDesk(data);
    const { page, idle, press, texts } = await visit(first.url, "Acme", "1002");
    await press(REFUND);
    await snap(page, "approval");
    expect(await texts(".refund")).toEqual([]);
    await first.stop("SIGKILL");
    await press("Approve");
    expect(await texts("#problem")).toEqual(["The desk cannot be reached."]);

    await spawnDesk([...data, "--port", first.port]);
    await page.reload();
    await idle();
    await press("Approve");
    expect(await texts(".assistant")).toEqual([
      "Refunded $240.00 on inv_3010. You can let the customer know.",
    ]);
    expect(await texts(".card")).toEqual(["$240.00 on inv_3010"]);
  });

  test.skipIf(!hasPostgres)("two replicas serve one conversation", async () => {
    const postgres = await usePostgres();
    onTestFinished(() => postgres.remove());
    const database = ["--postgres", await postgres.newDatabase()];
    const [a, b] = await Promise.all([spawnDesk(database), spawnDesk(database)]);

    const onA = await visit(a.url, "Acme", "1002");
    await onA.press(REFUND);
    const onB = await visit(b.url, "Acme", "1002");
    await onB.press("Approve");
    await onA.press("Approve");
    expect(await onA.texts("#problem")).toEqual(["That request is no longer waiting."]);
    expect(await onA.texts(".card")).toEqual(["$240.00 on inv_3010"]);

    // What one replica read counts against a call on the other, and the first can explain the denial.
    await onA.press("Show the customer's notes");
    await onB.press(REFUND);
    await onA.page.reload();
    await onA.idle();
    expect(await (await onA.explain(0)).locator("#detail .path").first().innerText()).toContain("read_notes");

    const tickets = [a, b].map(({ url }) => ticketAt(url, "globex", "1001"));
    const [approval] = (await tickets[0].say(REFUND)).view.approvals;
    const race = await Promise.all(tickets.map((ticket) => ticket.approve(approval)));
    expect(new Set(race.map(({ status }) => status))).toEqual(new Set([200, 409]));
    expect((await tickets[1].view()).entries.at(-1).text).toMatch(/^Refunded \$120\.00/);
    expect(await Promise.all([a.stop("SIGTERM"), b.stop("SIGINT")])).toEqual([0, 0]);
  });
});
