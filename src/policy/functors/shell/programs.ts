import { BUILD_PROGRAMS } from "./build-programs.js";
import { always, byName, type Effect, type Program } from "./effects.js";
import { FILE_PROGRAMS } from "./file-programs.js";
import { git } from "./git.js";
import { plain } from "./usage.js";

/** Variables that change how a program reports. Many others, such as PATH or GIT_PAGER, say what is run. */
const HARMLESS_VARIABLE =
  /^(?:CI|DEBUG|NODE_ENV|NO_COLOR|FORCE_COLOR|TZ|LANG|LC_ALL|RUST_LOG|RUST_BACKTRACE|CGO_ENABLED|GOOS|GOARCH|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE)$/;

/** The effects of `NAME=value`. */
export function assignment(text: string): Effect[] {
  const [name = ""] = text.split("=", 1);
  if (name !== "PYTHONPATH") return HARMLESS_VARIABLE.test(name) ? [] : [["unknown", `${name}=`]];
  return text
    .slice(name.length + 1)
    .split(":")
    .map((folder) => ["path", folder || "."]);
}

/** A program that runs the command after its own arguments, which all match `own`. */
function wrapper(own: RegExp): Program {
  return (args, name) => {
    const start = args.findIndex((arg) => !own.test(arg));
    if (start === -1) return [["unknown", name]];
    const variables = args.slice(0, start).filter((arg) => arg.includes("="));
    return [...variables.flatMap(assignment), ["command", args.slice(start)]];
  };
}

/** Reports `kind`, and what the program does besides. */
const also =
  (kind: "destroys" | "unknown" | "unparsed", program: Program): Program =>
  (args, name) => [[kind, name], ...program(args, name)];

/** The command that `xargs` runs, with a stand-in for the names that it reads. */
export const xargs: Program = (args, name) => wrapper(/^-(?:[0r]|[nP]\d+)$/)([...args, "./*"], name);

const PROGRAMS = byName({
  ...FILE_PROGRAMS,
  ...BUILD_PROGRAMS,
  git,
  env: wrapper(/^\w+=/),
  timeout: wrapper(/^[\d.]+[smh]?$/),
  "time nice nohup": wrapper(/^-p$|^-n$|^\d+$/),
  command: (args, name) => (args[0] === "-v" ? [] : wrapper(/^-p$/)(args, name)),
  "sudo doas exec": also("unknown", wrapper(/^-/)),
  xargs: also("unparsed", xargs),
  export: (args, name) => (args.length === 0 ? [["unknown", name]] : args.flatMap(assignment)),
  set: (args, name) =>
    args.length > 0 && args.every((arg) => /^[-+][euxo]+$|^pipefail$/.test(arg)) ? [] : [["unknown", name]],
  "sh bash dash": ([option = "", script, ...rest], name) =>
    /^-[eux]*c$/.test(option) && script !== undefined && !/^[-+]/.test(script) && rest.length === 0
      ? [["script", script]]
      : [["unparsed", `a script for ${name}`]],
  "source .": (args, name) =>
    args.length === 1 && /^(?:\.\/)?\.?venv\/bin\/activate$/.test(args[0]!)
      ? [["runs", name]]
      : [["unparsed", name]],
  "eval zsh fish perl php pwsh powershell": always("unparsed"),
  "rm rmdir unlink shred truncate": also("destroys", plain({ writes: "all" })),
  "dd mkfs wipefs fdisk kill pkill killall shutdown reboot halt poweroff dropdb": always("destroys"),
  "curl wget ssh scp sftp rsync ftp telnet nc ncat netcat socat ping dig host nslookup mail sendmail gh aws gcloud az kubectl apt apt-get brew uvx pipx":
    always("network"),
});

const SYSTEM_FOLDER = /^(?:\/usr(?:\/local)?)?\/s?bin\//;
const PROJECT_FOLDER = /^(?:\.\/)?(?:node_modules\/\.bin|\.?venv\/bin)\//;

/** What a command does. A program that is not in the table is `unknown`. */
export function effectsOfCommand([path = "", ...args]: readonly string[]): Effect[] {
  const name = path.replace(SYSTEM_FOLDER, "").replace(PROJECT_FOLDER, "");
  const program = PROGRAMS.get(name.replace(/^(python3|mkfs)\.\w+$/, "$1"));
  return program ? program(args, name) : [["unknown", name]];
}
