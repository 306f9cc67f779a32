// With --live, `fetch` is checked too, so the policy must let the model reach its provider.
import { instrument, type SessionOptions } from "forebear";
import { baseURL, flags } from "./setup.js";

instrument({ http: flags.live });

export const facts: SessionOptions["facts"] = flags.live ? [["model_host", new URL(baseURL).hostname]] : [];
