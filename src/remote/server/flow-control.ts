import type { Http2Server } from "node:http2";
import type { Server } from "@grpc/grpc-js";
import { WINDOW_BYTES } from "../wire/method.js";

/** Lets each connection upload `WINDOW_BYTES` unacknowledged. grpc-js has an option for this only in its client. */
export function widenWindows(server: Server): void {
  const internals = server as unknown as { createHttp2Server(credentials: unknown): Http2Server };
  const create = internals.createHttp2Server.bind(server);
  internals.createHttp2Server = (credentials) => {
    const listener = create(credentials);
    listener.updateSettings({ initialWindowSize: WINDOW_BYTES });
    return listener.on("session", (connection) => connection.setLocalWindowSize(WINDOW_BYTES));
  };
}
