import type { Http2Server, ServerHttp2Session } from "node:http2";
import type { Server } from "@grpc/grpc-js";
import { WINDOW_BYTES } from "../wire/method.js";

/**
 * Lets each connection upload `WINDOW_BYTES` unacknowledged, and returns the set of those that are open. grpc-js has
 * an option for the window only in its client, and with channelz off its `forceShutdown` ends no connection.
 */
export function manageConnections(server: Server): ReadonlySet<ServerHttp2Session> {
  const open = new Set<ServerHttp2Session>();
  const internals = server as unknown as { createHttp2Server(credentials: unknown): Http2Server };
  const create = internals.createHttp2Server.bind(server);
  internals.createHttp2Server = (credentials) => {
    const listener = create(credentials);
    listener.updateSettings({ initialWindowSize: WINDOW_BYTES });
    return listener.on("session", (connection) => {
      connection.setLocalWindowSize(WINDOW_BYTES);
      open.add(connection.once("close", () => open.delete(connection)));
    });
  };
  return open;
}
