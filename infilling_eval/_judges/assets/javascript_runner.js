// Runs program.js as Node runs a CommonJS file, and reports a failure as a line of JSON on standard error.
// Its argument is the line on which the tests start, if they are code.
"use strict";
const fs = require("fs");
const Module = require("module");
const vm = require("vm");

const PARAMETERS = ["exports", "require", "module", "__filename", "__dirname"];
const file = `${process.cwd()}/program.js`;
const source = fs.readFileSync(file, "utf8");
const testsLine = Number(process.argv[2] || 0);
const signal = process.env.FIM_EVAL_PASS;
const exit = process.exit.bind(process);
const { writeSync } = fs;
const { stringify } = JSON;
delete process.env.FIM_EVAL_PASS;
process.argv.splice(1, 2, file);

function write(descriptor, text) {
  for (;;) {
    try {
      return writeSync(descriptor, text);
    } catch (error) {
      if (error.code !== "EAGAIN") return;
    }
  }
}

function lineIn(stack) {
  const place = /program\.js:(\d+)/.exec(stack);
  return place ? Number(place[1]) : 0;
}

function report(kind, message, line = 0) {
  const text = (source.split("\n")[line - 1] || "").trim().slice(0, 200);
  write(2, `\nfim-eval: ${stringify({ kind, message: message.trim().split("\n")[0].slice(0, 300), line, text })}\n`);
}

function fail(kind, message, line) {
  report(kind, message, line);
  process.removeAllListeners("exit");
  exit(1);
}

function compile(text, ...parameters) {
  try {
    return vm.compileFunction(text, [...PARAMETERS, ...parameters], { filename: file });
  } catch (error) {
    fail("compile", String(error), lineIn(error.stack));
  }
}

function run(body, ...values) {
  const main = new Module(".");
  main.filename = file;
  process.mainModule = main;
  body.call(main.exports, main.exports, Module.createRequire(file), main, file, process.cwd(), ...values);
}

// Node exits quietly when all that is left is a wait for a promise that nothing will settle.
function watchWaitsOfTests() {
  const waits = new Map();
  require("v8").promiseHooks.createHook({
    init(promise, parent) {
      const stack = parent ? new Error().stack : "";
      if (lineIn(stack) >= testsLine && !/at (Function|Promise)\.(race|any) /.test(stack)) {
        waits.set(promise, lineIn(stack));
      }
    },
    before: (promise) => waits.delete(promise),
    settled: (promise) => waits.delete(promise),
  });
  return waits;
}

function runWithTests() {
  const lines = source.split("\n");
  const code = lines.slice(0, testsLine - 1).join("\n");
  const tests = lines.slice(testsLine - 1).join("\n");
  const waits = /\bawait\b|\.then\b/.test(tests) ? watchWaitsOfTests() : new Map();
  const ours = console;
  const check = (condition) => {
    if (!condition) fail("assertion", "console.assert failed", lineIn(new Error().stack));
  };
  Object.defineProperty(ours, "assert", { get: () => check, set() {}, configurable: false });
  let marks = 0;
  const mark = (seen) => {
    if (seen.assert !== check) fail("end", "the program exited with `console` replaced, so its tests prove nothing");
    marks += 1;
  };
  // This event comes only once nothing is pending, and never after process.exit.
  process.on("beforeExit", () => {
    if (marks !== 2) return;
    for (const line of waits.values()) fail("end", "the program exited while its tests awaited a promise", line);
    write(1, `\n${signal}\n`);
    if (process.listenerCount("beforeExit") === 1) exit(); // quicker than Node's own ending
  });
  run(compile(`${code}\n;fimEvalMark(console);${tests}\n;fimEvalMark(console);`, "fimEvalMark"), mark);
}

process.on("uncaughtExceptionMonitor", (error) => {
  if (process.listenerCount("uncaughtException")) return;
  const isError = error instanceof Error;
  const kinds = { ERR_ASSERTION: "assertion", MODULE_NOT_FOUND: "compile" };
  const message = isError ? `${error.name}: ${error.message}` : require("util").inspect(error);
  report((isError && kinds[error.code]) || "exception", message, isError ? lineIn(error.stack) : 0);
});

const plain = compile(source);
if (testsLine) runWithTests();
else run(plain);
