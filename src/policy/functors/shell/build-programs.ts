/** Compilers, test runners, package managers and interpreters. What the project's own code does is not seen. */

import { always, type Effect, type Program, withSubcommands } from "./effects.js";
import { effectsOf, plain, readArguments, type Usage } from "./usage.js";

const builder = (usage: Usage = {}): Program => plain({ ...usage, runs: true });
const network = always("network");

/** The customary names of tasks that stay on this machine, such as `test:unit` or `build-docs`. */
const BUILD_TASK =
  /^(?:all|assemble|bench|build|check|compile|coverage|docs?|fmt|format|lint|package|tests?|type-?check|types|verify)(?:[:_-][\w:-]*)?$/;
const RELEASING = /deploy|publish|release|push|upload|install|clean/;
const isBuildTask = (task: string): boolean => BUILD_TASK.test(task) && !RELEASING.test(task);

/** A program whose operands name tasks. Any other task may do anything. */
function taskRunner(usage: Usage): Program {
  return (args, name) => {
    const found = readArguments(args, usage);
    const others = found.operands.filter((task) => !isBuildTask(task) && !/^\d+$/.test(task));
    return [
      ...effectsOf({ ...found, operands: [] }, { ...usage, runs: true }, name),
      ...others.map((task): Effect => [task === "clean" ? "destroys" : "unknown", `${name} ${task}`]),
    ];
  };
}

const NODE_TOOLS = "tsc vitest jest mocha eslint prettier biome oxlint";
const NODE_INTERPRETERS = "tsx ts-node";
const INSTALLED = new Set(`${NODE_TOOLS} ${NODE_INTERPRETERS} vite`.split(" "));

/** `npx` downloads what is not installed, so only the usual tools of a project pass. */
const npx: Program = (args, name) => {
  const words = args[0] === "--no-install" || args[0] === "--" ? args.slice(1) : args;
  return INSTALLED.has(words[0] ?? "") ? [["command", words]] : [["network", name]];
};

const scriptArguments = builder({
  text: "-t --testNamePattern --grep",
  base: "--prefix -C --cwd --dir",
  risks: { unparsed: "--script-shell --node-options" },
});

const runScript: Program = ([task, ...rest], name) => {
  if (task === undefined) return [];
  return isBuildTask(task) ? scriptArguments(rest, name) : [["unknown", name]];
};

const packageCommand = withSubcommands(
  {
    "run run-script": (args, name) => runScript(args, `${name} ${args[0] ?? ""}`.trim()),
    t: scriptArguments,
    "ls list why explain -v --version": plain(),
    exec: npx,
    "install i ci add update up upgrade publish audit outdated view info search dlx create x docs login":
      network,
    "uninstall remove rm prune unpublish": always("destroys"),
  },
  (args, name) => (args.length === 0 ? network(args, name) : runScript(args, name)),
);

const packageManager: Program = (args, name) =>
  packageCommand(
    args.filter((arg) => arg !== "-s" && arg !== "--silent"),
    name,
  );

/** Runs a file of the project. Code in an option or on standard input is not read. */
function interpreter(harmlessOptions: RegExp): Program {
  return (args, name) => {
    if (args.length === 1 && /^(?:-V|--version)$/.test(args[0]!)) return [];
    const file = args.findIndex((arg) => !arg.startsWith("-"));
    const options = file === -1 ? args : args.slice(0, file);
    const hasFile = /\.\w+$/.test(args[file] ?? "");
    return (hasFile || options.includes("--test")) && options.every((option) => harmlessOptions.test(option))
      ? builder()(args, name)
      : [["unparsed", `code for ${name}`]];
  };
}

const PYTHON_TOOLS = "mypy pyright ruff black isort flake8 pylint";
const pythonModule = withSubcommands({
  [`pytest pip ${PYTHON_TOOLS}`]: (args, name) => [["command", [name.split(" ").at(-1)!, ...args]]],
  "unittest py_compile compileall doctest json.tool": builder(),
});

const python: Program = (args, name) =>
  args[0] === "-m" ? pythonModule(args.slice(1), `${name} -m`) : interpreter(/^-[uBO]$/)(args, name);

const go = builder({
  text: "-run -bench",
  output: "-o",
  base: "-C",
  risks: { unparsed: "-exec --exec -toolexec --toolexec -vettool --vettool -ldflags --ldflags" },
});

export const BUILD_PROGRAMS: Record<string, Program> = {
  "npm pnpm yarn bun": packageManager,
  "npx bunx": npx,
  [`${NODE_TOOLS} ${PYTHON_TOOLS} rustc gofmt rustfmt javac`]: builder({
    text: "--testNamePattern --grep",
    output: "--outDir --outFile --outputFile --output-file",
  }),
  vite: withSubcommands({ build: builder({ output: "--outDir" }) }),
  [`node ${NODE_INTERPRETERS}`]: interpreter(
    /^--(?:test|check|no-warnings|enable-source-maps|experimental-strip-types|test-(?:name-pattern|reporter)=[\w .-]*)$/,
  ),
  "python python3": python,
  ruby: interpreter(/^-[cw]$/),
  pytest: builder({ text: "-k -m", risks: { destroys: "--basetemp", network: "--pastebin" } }),
  "pip pip3": withSubcommands({
    "list show freeze check --version": plain({ risks: { network: "-o --outdated -u --uptodate" } }),
    "install download wheel index": network,
    uninstall: always("destroys"),
  }),
  "uv poetry": withSubcommands({
    run: (args) => [["command", args]],
    "add sync install lock publish pip": network,
  }),
  cargo: withSubcommands({
    "build check test run clippy fmt doc bench tree --version": builder({
      risks: { unparsed: "--config -Z" },
    }),
    "add install fetch update publish search login": network,
    clean: always("destroys"),
  }),
  go: withSubcommands({
    "build test vet fmt run list doc version": (args, name) =>
      args.some((arg) => arg.includes("@")) ? network(args, name) : go(args, name),
    "get install mod": network,
    clean: always("destroys"),
  }),
  make: taskRunner({
    base: "-C --directory",
    risks: { unparsed: "-E --eval -f --file --makefile" },
  }),
  "mvn ./mvnw gradle ./gradlew": taskRunner({ text: "--tests", risks: { unparsed: "-I --init-script" } }),
  dotnet: withSubcommands({ "build test format": builder({ text: "--filter" }) }),
  "cc c++ gcc g++ clang clang++": builder({ input: "-I -L", output: "-o", risks: { unparsed: "-wrapper" } }),
};
