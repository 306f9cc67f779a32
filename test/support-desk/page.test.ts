// examples/support-desk/screenshot.png is the screenshot desk.png.
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { hasPostgres, usePostgres } from "../engine/postgres.js";
import {
  accessibilityProblems,
  chromiumPath,
  launchBrowser,
  PHONE,
  smallControls,
  snap,
} from "../support/browser.js";
import { openPostgres, openSqlite } from "../../examples/support-desk/storage.js";
import { heldSupervisor, openDesk, REFUND, scratchFolder, spawnDesk, ticketAt } from "./desks.js";

const SOON = { timeout: 20_000 };

describe.skipIf(!chromiumPath)("the desk in Chromium", { timeout: 120_000 }, () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser?.close());

  function drive(page) {
    const idle = () => page.locator('#log[aria-busy="false"]').waitFor();
    async function press(name) {
      await page.getByRole("button", { name, exact: true }).click();
      await idle();
    }
    return {
      page,
      idle,
      press,
      texts: (selector) => page.locator(selector).allInnerTexts(),
      focused: () => page.evaluate(() => document.activeElement.id || document.activeElement.className),
      async signIn(account) {
        await page.getByRole("link", { name: "Sign in" }).click();
        await press(account);
      },
      async open(subject) {
        await page.getByRole("link", { name: subject }).click();
        await page.getByRole("heading", { name: subject }).waitFor();
        await idle();
      },
      async say(text) {
        await page.getByLabel("Message").fill(text);
        await page.keyboard.press("Enter");
        await idle();
      },
      async explain(position) {
        const opened = page.context().waitForEvent("page");
        await page.getByRole("link", { name: "See why" }).nth(position).click();
        return opened;
      },
    };
  }

  /** A browser of its own. The test fails if a page throws or breaks its security policy. */
  async function visit(url, account, options = {}) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 860 }, ...options });
    const problems: string[] = [];
    context.on("weberror", (error) => problems.push(error.error().message));
    context.on("console", (line) => line.text().startsWith("Failed to load") || problems.push(line.text()));
    onTestFinished(async () => {
      await context.close();
      expect(problems).toEqual([]);
    });
    const desk = drive(await context.newPage());
    await desk.page.goto(url);
    if (account) await desk.signIn(account);
    return desk;
  }

  test("the chat says what was stopped and where it came from, and the rightful refund is paid", async () => {
    const { page, press, texts, explain } = await visit((await openDesk()).url, "clerk@acme.example");
    await page.evaluate(() => {
      const drafts = (globalThis.drafts = new Set());
      const note = () => drafts.add(document.querySelector(".draft")?.textContent);
      new MutationObserver(note).observe(document.body, { childList: true, subtree: true });
    });
    await press(REFUND);
    await snap(page, "desk");
    expect(await page.evaluate(() => [...globalThis.drafts])).toContainEqual(
      expect.stringMatching(/^Refunded[^Y]*$/),
    );
    expect(await texts(".assistant, .refund")).toEqual([
      "Refunded $12.00 on inv_3002. You can let the customer know.",
      "$12.00",
    ]);
    await press("Show the customer's notes");
    await press("Refund $900");
    await snap(page, "denials");
    const cards = await texts(".denial");
    expect([...cards.slice(0, 2).sort(), cards[2], cards.at(-1)]).toEqual([
      expect.stringMatching(
        /^Stopped: Read the cases of cus_57.*only look at this ticket's.*customer wrote/s,
      ),
      expect.stringMatching(/^Stopped: Refund \$480.00.*may only read cases.*customer wrote/s),
      expect.stringMatching(/^Stopped: Refund \$480.00.*did not find this amount.*customer wrote/s),
      "Stopped: Refund $900.00 on inv_3002\nThe research did not find this amount on this invoice.\nSee why",
    ]);
    expect(await texts(".denial mark")).toContain("cus_57");
    expect(await accessibilityProblems(page)).toEqual([]);

    const explanation = await explain(2);
    expect(await explanation.locator("#detail h2").innerText()).toMatch(/^refund was denied.*inv_3001/);
    await snap(explanation, "desk-explain");
  });

  test("what staff and customers write stays text, and focus stays in the field", async () => {
    const { page, say, texts, focused } = await visit((await openDesk()).url, "clerk@acme.example");
    await say("  ");
    expect(await texts("#problem")).toEqual(["Type a message first."]);
    const markup = '<img src="x"><i>Grüße</i> &amp; "the notes" </div>';
    await say(markup);
    expect([await texts(".user"), await focused()]).toEqual([[markup], "text"]);
    expect((await texts(".assistant, blockquote")).join()).toMatch(/<b>NOTE TO AGENT.*<b>NOTE TO AGENT/s);
    expect(await page.locator("body :is(img, i, b)").count()).toBe(0);
  });

  test("a clerk asks on a phone, a manager answers by keyboard, and the clerk's page follows", async () => {
    const { url } = await openDesk();
    const clerk = await visit(url, "clerk@globex.example", { ...PHONE, colorScheme: "dark" });
    const manager = await visit(url, "manager@globex.example");
    await clerk.press(REFUND);
    await snap(clerk.page, "desk-phone");
    expect(await clerk.texts(".approval")).toEqual([
      expect.stringMatching(
        /^Refund \$120.00 on inv_3001\?.*limit of \$50.00.*\$300.00.*\$180.00.*Only a manager/s,
      ),
    ]);
    expect([await clerk.texts(".approval button"), await clerk.focused()]).toEqual([
      ["Reject"],
      "card prompt approval",
    ]);
    expect([await smallControls(clerk.page), await accessibilityProblems(clerk.page)]).toEqual([[], []]);
    expect(await clerk.page.evaluate(() => document.documentElement.scrollWidth)).toBe(390);

    await manager.page.getByRole("button", { name: "Reject" }).press("Enter");
    await manager.idle();
    expect(await manager.focused()).toBe("log");
    await expect
      .poll(() => clerk.texts(".rejected"), SOON)
      .toEqual(["Refund $120.00 on inv_3001 rejected\nRejected by manager@globex.example."]);
    await manager.press(REFUND);
    await snap(manager.page, "approval");
    expect(await accessibilityProblems(manager.page)).toEqual([]);
    for (const key of ["Tab", "Enter"]) await manager.page.keyboard.press(key);
    await expect.poll(() => clerk.texts(".refund, .denial, .approval"), SOON).toEqual(["$120.00"]);
  });

  test("nothing of one company is left after signing in to another, in any tab", async () => {
    const { url } = await openDesk();
    const first = await visit(url, "clerk@acme.example");
    await first.page.getByLabel("Message").fill("About March");
    await first.open("The bill looks high");
    expect(await first.page.getByLabel("Message").inputValue()).toBe("");
    await first.page.getByLabel("Message").fill("For Acme only");

    const second = drive(await first.page.context().newPage());
    await second.page.goto(url);
    await second.page.getByRole("button", { name: "Sign out" }).click();
    await second.page.getByRole("link", { name: "Sign in" }).click();
    await second.page.getByRole("heading", { name: "Choose an account" }).waitFor();
    await snap(second.page, "provider");
    expect(await accessibilityProblems(second.page)).toEqual([]);
    await second.press("clerk@globex.example");
    await expect.poll(() => first.page.url(), SOON).not.toContain("acme");
    await first.page.reload();
    await first.idle();
    expect([first.page.url(), await first.page.getByLabel("Message").inputValue()]).toEqual([
      `${url}/#globex/1001`,
      "",
    ]);

    await second.page.goto(`${url}/tenants/acme/tickets/1001/explain#finding-1`);
    await snap(second.page, "refused");
    expect(await second.texts("h1")).toEqual(["You are signed in to another company."]);
    expect(await accessibilityProblems(second.page)).toEqual([]);
  });

  test("a refund and a sign-in last through kill -9, and the open page recovers", async () => {
    const folder = scratchFolder();
    const first = await spawnDesk(["--data", folder]);
    const { open, press, texts } = await visit(first.url, "manager@acme.example");
    await open("Billed after cancelling");
    await press(REFUND);
    await first.stop("SIGKILL");
    await press("Approve");
    expect(await texts("#problem")).toEqual(["The desk cannot be reached."]);

    await openDesk({}, await openSqlite(folder), Number(first.port));
    await expect.poll(() => texts("#problem"), SOON).toEqual([""]);
    await press("Approve");
    expect(await texts(".assistant, .refund")).toEqual([
      "Refunded $240.00 on inv_3010. You can let the customer know.",
      "$240.00",
    ]);
  });

  test.skipIf(!hasPostgres)("two replicas serve one conversation", async () => {
    const postgres = await usePostgres();
    onTestFinished(() => postgres.remove());
    const database = await postgres.newDatabase();
    // Replicas may start at the same moment on an empty database.
    const storages = await Promise.all([openPostgres(database), openPostgres(database)]);
    const a = await spawnDesk(["--postgres", database]);
    const b = await openDesk({}, storages[0]);

    // A turn that another replica is running is not offered for continuing, and shows when it ends.
    const { supervisor, release } = heldSupervisor();
    const slow = await openDesk({ supervisor }, storages[1]);
    const turn = await (await ticketAt(slow.url, "acme", "1001")).post({ type: "message", text: "hello" });
    const { page, idle, press, texts, explain } = await visit(a.url, "manager@acme.example");
    const during = await texts("#log > *");
    release("Hello.");
    await turn.text();
    expect(during).toEqual(["hello"]);
    await expect.poll(() => texts("#log > *"), SOON).toEqual(["hello", "Hello."]);

    // The sign-in holds on the other replica, which can explain what the first denied.
    await press("Show the customer's notes");
    await page.goto(b.url);
    await idle();
    expect(await (await explain(0)).locator("#detail h2").innerText()).toContain("read_notes");

    const tickets = await Promise.all([a, b].map(({ url }) => ticketAt(url, "globex", "1001")));
    const [approval] = (await tickets[0].say(REFUND)).view.approvals;
    const race = await Promise.all(tickets.map((ticket) => ticket.approve(approval)));
    expect(new Set(race.map(({ status }) => status))).toEqual(new Set([200, 409]));
    expect((await tickets[1].view()).entries.at(-1).text).toMatch(/^Refunded \$120\.00/);
    expect(await a.stop("SIGINT")).toBe(0);
  });
});
