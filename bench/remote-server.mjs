// The server that bench/remote.ts measures. It reports its own CPU time and memory when asked.
import { serve } from "forebear/remote";

const [location] = process.argv.slice(2);
const store = location && (await import("forebear/sqlite")).sqliteStore(location);
const apiKeys = [{ key: "bench", principal: "bench" }];
const server = await serve({ port: 0, insecure: true, apiKeys, store, logLevel: "silent" });

process.on("message", (question) => {
  if (question === "memory") globalThis.gc();
  const { user, system } = process.cpuUsage();
  process.send(question === "memory" ? process.memoryUsage() : user + system);
});
process.on("disconnect", () => void server.close());
process.send(server.port);
