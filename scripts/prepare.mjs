// npm runs this after installing in a checkout, before packing, and when an app installs Forebear from git.
import { execSync } from "node:child_process";
import { existsSync, realpathSync, rmSync } from "node:fs";
import { sep } from "node:path";

// `npm pack --json` shares its standard output with this script.
const run = (command, cwd) => execSync(command, { cwd, stdio: ["ignore", process.stderr, process.stderr] });

/** npm builds a git dependency in a clone inside its cache. */
function isGitDependency() {
  const cache = process.env.npm_config_cache;
  return cache !== undefined && existsSync(cache) && process.cwd().startsWith(realpathSync(cache) + sep);
}

function hasSqliteDriver() {
  try {
    execSync(`node -e "new (require('better-sqlite3'))(':memory:')"`, { stdio: "ignore" });
    return true;
  } catch {
    return false;
  }
}

// A build leaves the output of deleted sources behind, and it would be packed.
for (const folder of ["build", "dist"]) rmSync(folder, { recursive: true, force: true });
run("npm run build");

// Only tests and examples need the native driver. `allowScripts` turns its install script off, because a git
// dependency gets its dev dependencies too and would compile it for nothing.
if (!isGitDependency() && !hasSqliteDriver()) run("npm run install", "node_modules/better-sqlite3");
