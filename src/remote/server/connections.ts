import type { Http2Server } from "node:http2";
import type { Socket } from "node:net";
import type { Server } from "@grpc/grpc-js";
import { WINDOW_BYTES } from "../wire/method.js";

/**
 * Lets each connection upload `WINDOW_BYTES` unacknowledged, and returns the set of those that are open. grpc-js has
 * an option for the window only in its client, and with channelz off its `forceShutdown` ends no connection.
 * They are sockets, because destroying an HTTP/2 session that is closing still waits for the peer to hang up.
 */
export function manageConnections(server: Server): ReadonlySet<Socket> {
  const open = new Set<Socket>();
  const internals = server as unknown as { createHttp2Server(credentials: unknown): Http2Server };
  const create = internals.createHttp2Server.bind(server);
  internals.createHttp2Server = (credentials) => {
    const listener = create(credentials);
    listener.updateSettings({ initialWindowSize: WINDOW_BYTES });
    listener.on("connection", (socket: Socket) => open.add(socket.once("close", () => open.delete(socket))));
    return listener.on("session", (session) => session.setLocalWindowSize(WINDOW_BYTES));
  };
  return open;
}
