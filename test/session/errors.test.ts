import { EngineError, ForebearError, PolicyError } from "forebear";
import { expect, test } from "vitest";

test("instanceof tells an app's own subclasses from Forebear's errors", () => {
  class QuotaError extends ForebearError {}
  class StoreError extends ForebearError {
    override readonly name = "StoreError";
  }
  class OutageError extends EngineError {}
  const own = new EngineError("unavailable", "down");
  expect([own instanceof QuotaError, own instanceof OutageError]).toEqual([false, false]);
  expect(new StoreError("full", "full") instanceof QuotaError).toBe(false);
  const outage = new OutageError("unavailable", "down");
  const classes = [OutageError, EngineError, ForebearError, PolicyError];
  expect(classes.map((each) => outage instanceof each)).toEqual([true, true, true, false]);
});
