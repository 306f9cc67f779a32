// Kills the desk just "before" or "after" it writes a refund, as DIE says.
const Database = require("better-sqlite3");

const { prepare } = Object.getOwnPropertyDescriptors(Database.prototype);
Database.prototype.prepare = function (sql) {
  const statement = prepare.value.call(this, sql);
  if (!sql.startsWith("INSERT INTO refunds")) return statement;
  return {
    all(values) {
      if (process.env.DIE === "after") statement.all(values);
      process.kill(process.pid, "SIGKILL");
    },
  };
};
