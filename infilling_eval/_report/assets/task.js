// One task: two runs' samples side by side, each in its program.

const CONTEXT_PIXELS = 160; // of the prefix, left in view above the completion
const PREVIEW_CHARACTERS = 120;
const PROGRAM_TITLE = "Prefix, completion and suffix";
const AFTER_LINE_ENDS = /(?<=\n|\r(?!\n))/;

// A variant is a task's equal samples. Its texts are stored as indexes into `strings`.
function readVariant([completion, raw, result, cause, times]) {
  return { completion: strings[completion], raw: strings[raw], result: strings[result], cause: strings[cause], times };
}

function verdictClass(words) {
  return words === "passed" || words === "exact match" ? "good" : "bad";
}

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

// What the model wrote, as pieces of `text` that each say whether it `isScored`.
// Protocols and steps drop lines, comments and indentation, so where the whole is not found each line is looked for.
function scoredPieces(raw, scored) {
  const lines = scored.split("\n").map((line) => line.trim());
  const pieces = [];
  let end = 0;
  for (const text of raw.includes(scored) ? [scored] : lines.filter((line) => line !== "")) {
    const start = raw.indexOf(text, end);
    if (start < 0) continue;
    if (start > end) pieces.push({ text: raw.slice(end, start), isScored: false });
    pieces.push({ text, isScored: true });
    end = start + text.length;
  }
  if (end < raw.length) pieces.push({ text: raw.slice(end), isScored: false });
  return pieces;
}

function highlighted(text, isScored) {
  if (!isScored) return element("span", { className: "unscored" }, text);
  return element("mark", { className: text.trim() ? "" : "blank" }, text);
}

// The pieces go between the parts. A number is drawn by the style sheet, so that it is not copied with its line.
function numberedProgram(parts, pieces, firstLine = 1) {
  const program = element("pre", { className: "program", tabIndex: 0, role: "group", ariaLabel: "Program" });
  let line = null;
  let lineNumber = firstLine;

  function openLine() {
    if (line === null) {
      line = program.appendChild(element("div", { className: "line" }));
      line.dataset.number = lineNumber++;
    }
    return line;
  }

  function write(text, wrap) {
    for (const piece of text.split(AFTER_LINE_ENDS)) {
      filled(openLine(), [wrap(piece.replace(/\n$/, ""))]);
      if (/[\r\n]$/.test(piece)) line = null;
    }
  }

  parts.forEach((part, index) => {
    if (index > 0) pieces.forEach((piece) => write(piece.text, (text) => highlighted(text, piece.isScored)));
    if (part !== "") write(part, (text) => text);
  });
  return program;
}

function titled(title, content) {
  return [element("h4", {}, title), content];
}

// Both are as the protocol cut them. Their ends and their line ends are left out, unless nothing else differs.
function textComparison(reference, { completion, cause }, protocol) {
  if (reference === completion) return note("They are the same.");
  if (verdictClass(cause) === "good") return note(`They are the same, but for what ${protocol} ignores.`);
  const bare = (text) => text.trim().replaceAll("\r\n", "\n") + "\n";
  return bare(reference) === bare(completion) ? diff(reference, completion) : diff(bare(reference), bare(completion));
}

// The program with what the model wrote, and what else there is to say.
function partsByText(task, outcome, variant, run) {
  const { completion, raw } = variant;
  const title = raw === completion ? PROGRAM_TITLE : "What the model wrote, with the scored part highlighted";
  const program = numberedProgram(task.parts.map((index) => strings[index]), scoredPieces(raw, completion));
  const reference = strings[outcome.reference];
  const comparison = textComparison(reference, variant, run.protocol);
  const rest = [titled("Reference (−) against completion (+), as scored", comparison)];
  if (reference.trim() !== strings[task.reference].trim()) {
    rest.push(titled("The whole reference", element("pre", {}, strings[task.reference])));
  }
  return [titled(title, program), rest];
}

// The program that ran, whose lines are those that errors name, and what else there is to say.
function partsByTests(task, { completion, raw }, run) {
  const isAsWritten = !task.framed && raw === completion;
  const title = isAsWritten ? PROGRAM_TITLE : "The code that ran, with the completion highlighted";
  const parts = task.parts.map((index) => strings[index]);
  const program = numberedProgram(parts, [{ text: completion, isScored: true }], task.firstLine);
  const rest = [];
  if (task.reference !== null) {
    const reference = strings[task.reference];
    const comparison = reference === completion ? note("They are the same.") : diff(reference, completion);
    rest.push(titled("Reference (−) against completion (+)", comparison));
  }
  if (raw !== completion) {
    const heading = run.settings?.postprocess.length > 0 ? "Before post-processing" : "What the model wrote";
    const pieces = scoredPieces(raw, completion).map(({ text, isScored }) => highlighted(text, isScored));
    rest.push(titled(heading, element("pre", { className: "raw" }, pieces)));
  }
  return [titled(title, program), rest];
}

function sampleParts(group, task, runIndex, variant) {
  const run = group.runs[runIndex];
  const outcome = task.runs[runIndex];
  const parts = isByText(group) ? partsByText(task, outcome, variant, run) : partsByTests(task, variant, run);
  return [element("pre", { className: `error ${verdictClass(variant.result)}` }, variant.result), ...parts];
}

function scrollToCompletion(side) {
  const line = side.querySelector(".program :is(mark, .unscored)")?.parentElement;
  if (line) line.parentElement.scrollTop = line.offsetTop - CONTEXT_PIXELS;
}

function variantOption(variant, value) {
  const preview = variant.raw.trim().slice(0, PREVIEW_CHARACTERS) || "(blank)";
  return { value, text: `×${variant.times} ${variant.cause}: ${preview}` };
}

// It starts at the commonest sample that shows why the task is in the list.
function firstVariant(variants, { cause, verdict }, isChosenRun) {
  const isRight = (variant) => verdictClass(variant.cause) === "good";
  let isTelling = () => true;
  if (cause !== "" && isChosenRun) {
    isTelling = (variant) => variant.cause === cause;
  } else if (verdict === "gained" || verdict === "lost") {
    isTelling = isRight;
  } else if (verdict === "failed" && isChosenRun) {
    isTelling = (variant) => !isRight(variant);
  }
  return Math.max(variants.findIndex(isTelling), 0);
}

function runSide(place, task, runIndex) {
  const { group } = place;
  const properties = { className: "side", role: "group", ariaLabel: group.runs[runIndex].name };
  const side = element("div", properties, element("h4", {}, runName(group, runIndex)));
  const outcome = task.runs[runIndex];
  if (!outcome) return filled(side, [note("This run has no sample for the task.")]);

  const variants = outcome.variants.map(readVariant);
  const slots = [element("div"), element("div"), element("div")];

  function showVariant(index) {
    const parts = sampleParts(group, task, runIndex, variants[index]);
    parts.forEach((part, slot) => slots[slot].replaceChildren(element("div", {}, part)));
    scrollToCompletion(side);
  }

  const field = runIndex === place.run ? "sample" : "againstSample";
  function choose(index) {
    showVariant(index);
    record({ task: task.id, [field]: index + 1 });
  }

  const choices = menu({ ariaLabel: "Sample", hidden: variants.length < 2 }, variants.map(variantOption), choose);
  const linked = place[field] - 1;
  choices.selectedIndex = variants[linked] ? linked : firstVariant(variants, place, runIndex === place.run);
  showVariant(choices.selectedIndex);
  const leftOut = outcome.samples - sum(variants.map((variant) => variant.times));
  const more = note(`${count(leftOut)} more samples are only in the results file, to keep this page quick.`);
  return filled(side, [element("div", {}, choices, leftOut > 0 ? more : null), slots]);
}

function showTask(target, place, task) {
  const sides = shownRuns(place).map((runIndex) => runSide(place, task, runIndex));
  target.replaceChildren(element("h3", {}, task.id), element("div", { className: "sides" }, sides));
  sides.forEach(scrollToCompletion);
}
