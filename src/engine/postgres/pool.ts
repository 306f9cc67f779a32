type ErrorListener = (error: Error) => void;

interface Queryable {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
  on(event: "error", listener: ErrorListener): unknown;
  off(event: "error", listener: ErrorListener): unknown;
}

interface PostgresClient extends Queryable {
  release(destroy?: boolean): void;
}

/**
 * The part of `pg.Pool` that the store uses. Pass your own to set its size or TLS.
 *
 * @example
 * const store = postgresStore(new pg.Pool({ connectionString, max: 30 }));
 */
export interface PostgresPool extends Queryable {
  connect(): Promise<PostgresClient>;
  end(): Promise<void>;
}

/** An `error` event with no listener ends the process. The query that needs the connection reports it instead. */
export const ignoreError = (): void => {};

/** The timeout frees the locks of a process that froze or lost its network. */
const BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '15s'";

/** Runs `work` in a transaction that it must commit or roll back. If it throws, the connection is dropped. */
export async function inTransaction<T>(
  pool: PostgresPool,
  work: (client: PostgresClient) => Promise<T>,
): Promise<T> {
  const client = await pool.connect();
  client.on("error", ignoreError);
  let failed = true;
  try {
    await client.query(BEGIN);
    const result = await work(client);
    failed = false;
    return result;
  } finally {
    client.release(failed);
    client.off("error", ignoreError);
  }
}
