// better-sqlite3 has no binary for Node 20 in the registry, and compiling it takes minutes. So a checkout gets this
// under its name: the part of its API that Forebear and LangGraph's SqliteSaver use, over a SQLite that comes built.
// It is never packed. `.ci/run` tests with better-sqlite3 itself, versions 12 and 13.
const { DatabaseSync, enhance } = require("@photostructure/sqlite");

class SqliteError extends Error {}

/** Gives the failures of SQLite in `work` the class and the `code` that better-sqlite3 gives them. */
function translated(work) {
  try {
    return work();
  } catch (error) {
    if (error.sqliteCodeName === undefined) throw error;
    throw Object.assign(new SqliteError(error.message), { code: error.sqliteCodeName });
  }
}

/** better-sqlite3 binds `undefined` as NULL. */
const bindable = (values) => values.map((value) => value ?? null);

class Connection extends DatabaseSync {
  constructor(name, { timeout = 5000, readonly = false } = {}) {
    super(name, { timeout, readOnly: readonly });
    this.name = name;
  }

  exec(sql) {
    translated(() => super.exec(sql));
    return this;
  }

  prepare(sql) {
    const statement = translated(() => super.prepare(sql));
    for (const name of ["run", "get", "all"]) {
      const method = statement[name].bind(statement);
      Object.defineProperty(statement, name, {
        value: (...values) => translated(() => method(...bindable(values))),
        configurable: true,
      });
    }
    return Object.defineProperty(statement, "reader", { get: () => statement.columns().length > 0 });
  }

  close() {
    if (this.isOpen) super.close();
  }
}

module.exports = function Database(name, options) {
  return enhance(translated(() => new Connection(name, options)));
};
module.exports.prototype = Connection.prototype;
module.exports.SqliteError = SqliteError;
