// npm runs this after installing in a checkout, before packing, and when an app installs Forebear from git.
import { execSync } from "node:child_process";
import { rmSync } from "node:fs";

// A build leaves the output of deleted sources behind, and it would be packed.
for (const folder of ["build", "dist"]) rmSync(folder, { recursive: true, force: true });
// `npm pack --json` shares its standard output with this script.
execSync("npm run build", { stdio: ["ignore", process.stderr, process.stderr] });
