import { instrument } from "forebear";
import { agent, policy } from "./agent.mjs";

instrument({ session: async ({ configurable }) => ({ policy, id: configurable.thread_id, strict: true }) });

export const graph = agent;
