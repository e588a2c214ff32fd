// The tables of scores, and those that pair runs.

const SCALE_COLOUR = "#98a2b0";
const GROUP_TITLES = { language: "language", kind: "kind of middle", repo: "repository" };

function isByText(group) {
  return group.measure !== "pass@1";
}

// Each figure's name, by its key: pass@k in the order of k, then those of the text.
// Where protocols name a figure differently, this is the plain name, and `scoreCell` adds the rest.
function figureLabels(group) {
  const keys = distinct(group.runs.flatMap((run) => Object.keys(run.labels)));
  const rank = (key) => (key.startsWith("pass@") ? Number(key.slice("pass@".length)) : Number.MAX_SAFE_INTEGER);
  const shortest = (key) => group.runs.flatMap((run) => run.labels[key] ?? []).sort((a, b) => a.length - b.length)[0];
  return keys.sort((a, b) => rank(a) - rank(b)).map((key) => [key, shortest(key)]);
}

function intervalLine(interval) {
  if (!interval) return null;
  return element("div", { className: "soft" }, interval.map((end) => (100 * end).toFixed(1)).join(" to "));
}

function scoreCell(group, run, scores, [key, label]) {
  if (scores?.[key] == null) return "–";
  const interval = scores.intervals[key];
  const qualifier = run.labels[key].replace(label, "").replace(/^, /, "");
  return element(
    "div",
    { className: "figure" },
    element("b", {}, percent(scores[key])),
    qualifier ? element(group.runs.length > FEW_RUNS ? "div" : "span", { className: "soft" }, " ", qualifier) : null,
    intervalLine(interval),
  );
}

function scoresSection(group) {
  const figures = figureLabels(group);
  const [shared, own] = sharedAndOwn(group.runs.map((run) => runFacts(group, run)));
  const runRows = group.runs.map((run, runIndex) => [
    [runName(group, runIndex), element("div", { className: "soft" }, own[runIndex].join(" · "))],
    bar(run.scores[group.measure], runColour(runIndex), run.scores.intervals[group.measure]),
    ...figures.map((figure) => scoreCell(group, run, run.scores, figure)),
  ]);
  const scaleRows = group.scale.map(({ name, source, score }) => [
    [name, " ", soft(source)],
    bar(score, SCALE_COLOUR),
    percent(score),
  ]);
  const units = distinct(group.runs.map((run) => run.clusteredBy)).join(" or ");
  let caption = `Intervals are 95%, clustered by the ${units} that tasks were cut from. `;
  if (scaleRows.length > 0) {
    caption += "Grey rows are for scale and cover the whole benchmark; ";
    caption += "published scores used their authors' own prompts and sampling.";
  }
  const facts = [group.runs.length > 1 ? "Every run: " : null, shared.join(" · ")];
  const node = wideSection(
    "Scores",
    group.cautions.map(caution),
    shared.length > 0 ? element("p", { id: "facts" }, facts) : null,
    table(["Run", "", ...figures.map(([, label]) => label)], [...runRows, ...scaleRows]),
    note(caption),
    storedWarnings(group),
    leftOutNotes(group),
    generationNotes(group),
  );
  return Object.assign(node, { id: "scores" });
}

// The figures that tell knowing the answer from knowing when to stop. One that no run has gets no column.
function editorSection(group) {
  const keys = Object.keys(group.editorLabels);
  if (keys.length === 0) return null;

  function cell(estimate) {
    if (!estimate) return "–";
    const value = element("b", {}, percent(estimate.value));
    return element("div", { className: "figure" }, value, intervalLine(estimate.interval));
  }

  const rows = group.runs.map((run, runIndex) => [
    runName(group, runIndex),
    ...keys.map((key) => cell(run.editorScores[key])),
  ]);
  const headings = ["Run", ...Object.values(group.editorLabels)];
  const caption = note("Intervals are 95%. ", group.editorKey);
  return Object.assign(wideSection("Knowing and stopping", table(headings, rows), caption), { id: "editor" });
}

// Of the runs that have some.
function taskRange(byRun) {
  const sizes = byRun.flatMap((scores) => scores?.tasks ?? []);
  const [fewest, most] = [Math.min(...sizes), Math.max(...sizes)];
  return (fewest < most ? `${count(fewest)} to ` : "") + counted(most, "task");
}

// One figure, with a row for each value of the field and a column for each run.
function breakdownTable(group, field, figure) {
  const byRun = group.runs.map((run) => new Map(Object.entries(run.groups[field] ?? {})));
  const rows = distinct(byRun.flatMap((scores) => [...scores.keys()])).map((value) => {
    const found = byRun.map((scores) => scores.get(value));
    const heading = [element("b", { className: "run" }, value), element("br"), soft(taskRange(found))];
    return [heading, ...group.runs.map((run, runIndex) => scoreCell(group, run, found[runIndex], figure))];
  });
  const isRoomy = group.runs.length <= FEW_RUNS;
  const headings = group.runs.map((_, runIndex) => (isRoomy ? runName : runBadge)(group, runIndex));
  return element("div", {}, table(["", ...headings], rows), isRoomy ? null : legend(group));
}

// One for each field, such as the language, in which the tasks differ.
function breakdownViews(group) {
  const figures = figureLabels(group);
  const options = figures.map(([value, text]) => ({ value, text }));
  return distinct(group.runs.flatMap((run) => Object.keys(run.groups))).map((field) => {
    const choices = menu({ id: `figure-${field}` }, options, (figure) => go({ figure }));
    const holder = element("div", { id: `by-${field}` });
    let shown = null;

    function update({ figure }) {
      if (figure === shown) return;
      shown = choices.value = figure;
      holder.replaceChildren(breakdownTable(group, field, figures[choices.selectedIndex]));
    }

    return { node: wideSection(`By ${GROUP_TITLES[field]}`, labelled("Figure", choices), holder), update };
  });
}

function changeCell({ difference, interval }) {
  if (difference === null) return "–";
  const bounds = interval ? interval.map(signedPoints).join(" to ") : "no interval";
  const points = element("b", {}, signedPoints(difference), " points");
  return element("div", { className: "figure" }, points, element("div", { className: "soft" }, bounds));
}

function comparisonRow(group, runIndex, against) {
  const comparison = group.comparisons[against][runIndex];

  function flipsButton(verdict) {
    const text = `${count(comparison[verdict])} ${verdict}`;
    function onclick() {
      go({ run: runIndex, against, ...NO_FILTERS, verdict, task: "" });
      focusTasks();
    }
    return element("button", { onclick, ariaLabel: `${text} by ${group.runs[runIndex].name}` }, text);
  }

  const changes = isByText(group) ? [comparison, comparison.edit_similarity] : [comparison];
  return [
    runName(group, runIndex),
    ...changes.map(changeCell),
    [element("div", { className: "verdict run" }, comparison.verdict), comparison.cautions.map(caution)],
    count(comparison.tasks),
    element("div", { className: "flips" }, flipsButton("gained"), flipsButton("lost")),
  ];
}

function comparisonsSection(group) {
  if (group.runs.length === 1) return null;
  const measures = isByText(group) ? ["Exact match", "Edit similarity"] : ["pass@1"];
  const headings = ["Run", ...measures, "Significance", "Shared tasks", "Flipped tasks"];
  const others = [...group.runs.keys()].filter((runIndex) => runIndex !== group.baseline);
  const rows = others.map((runIndex) => comparisonRow(group, runIndex, group.baseline));
  const caption = note(
    "Differences are over the tasks that both runs have, with paired 95% intervals.",
    others.length > 1 ? " For any other pair, choose the two runs under Tasks." : null,
  );
  const unlike = group.generationNote && caution(group.generationNote);
  const node = wideSection(["Paired with ", runName(group, group.baseline)], unlike, table(headings, rows), caption);
  return Object.assign(node, { id: "comparisons" });
}

// Of the two runs that are chosen in the task browser, whatever its filters.
function pairDifference({ group, run, against }) {
  if (against === null) return [];
  const comparison = group.comparisons[against][run];

  function change(measure, { difference, interval }) {
    const bounds = interval ? `95% interval ${interval.map(signedPoints).join(" to ")}` : "no interval";
    return [`${measure} `, element("b", {}, signedPoints(difference), " points"), ` (${bounds}). `];
  }

  let changes = null;
  if (comparison.tasks > 0 && isByText(group)) {
    changes = [change("exact match", comparison), change("Edit similarity", comparison.edit_similarity)];
  } else if (comparison.tasks > 0) {
    changes = change("pass@1", comparison);
  }
  if (comparison.first_line_match) changes = [changes, change("First line match", comparison.first_line_match)];
  const pair = [runName(group, run), " against ", runName(group, against)];
  const tasks = `, on ${counted(comparison.tasks, "shared task")}: `;
  return [element("p", {}, pair, tasks, changes, comparison.verdict), ...comparison.cautions.map(caution)];
}
