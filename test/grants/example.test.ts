import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";

// Through tsx on the sources, as `npm start` runs; the other examples are tested from the compiled copy.
test("in the example the researcher is refused, and the rightful refund goes through", async () => {
  const cwd = fileURLToPath(new URL("../..", import.meta.url));
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ["--import", "tsx", "examples/delegation.ts"],
    { cwd },
  );
  expect(stdout).toMatch(/\[researcher\] +DENIED close_account/);
  expect(stdout).toMatch(/tool\.authorized +refund deny tool_not_allowed/);
  expect(stdout).toMatch(/delegation\.closed +task_complete calls=1 cents=2/);
  expect(stdout).toMatch(/\nBilling: refunded 1200 cents to cus_42\n$/);
});
