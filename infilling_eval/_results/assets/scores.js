// The table of scores, and the table that pairs each run with the first.

const SCALE_COLOUR = "#98a2b0";

function describeRun(group, run) {
  const parts = [];
  if (run.tasks < group.size) {
    parts.push(`PARTIAL: ${count(run.tasks)} of ${count(group.size)} tasks`);
  } else {
    parts.push(`${count(run.tasks)} tasks`);
  }
  parts.push(`${count(run.samples)} samples`);
  if (run.settings) {
    parts.push(`timeout ${run.settings.timeout}, ${run.settings.isolation} isolation, Python ${run.python}`);
    parts.push(...(run.settings.postprocess ?? []));
  } else {
    parts.push("settings not recorded");
  }
  return parts.join(" · ");
}

function scoreCell(run, k) {
  const cell = element("div", { className: "figure" }, element("b", {}, percent(run.pass_at_k[k])), element("br"));
  const interval = run.intervals[k];
  if (interval) cell.append(soft(interval.map(percent).join(" to ")));
  return cell;
}

function scoresSection(group) {
  const ks = distinct(group.runs.flatMap((run) => Object.keys(run.pass_at_k))).sort((a, b) => a - b);
  const headings = ["Run", "", ...ks.map((k) => `pass@${k}`), "Exact match", "Edit similarity"];
  const runRows = group.runs.map((run, runIndex) => [
    [runName(group, runIndex), element("br"), soft(describeRun(group, run))],
    bar(run.pass_at_k[1], runColour(runIndex), run.intervals[1]),
    ...ks.map((k) => scoreCell(run, k)),
    percent(run.exact_match),
    percent(run.edit_similarity),
  ]);
  const scaleRows = group.scale.map(({ name, source, score }) => [
    [name, " ", soft(source)],
    bar(score, SCALE_COLOUR),
    percent(score),
  ]);
  let caption = "Intervals are 95%, clustered by the function that tasks were cut from. ";
  if (scaleRows.length > 0) {
    caption += "Grey rows are for scale and cover the whole benchmark; ";
    caption += "published scores used their authors' own prompts and sampling.";
  }
  return wideSection("Scores", table(headings, [...runRows, ...scaleRows]), note(caption));
}

function comparisonRow(group, runIndex, comparison, showFlips) {
  const flipsButton = (kind) =>
    element("button", { onclick: () => showFlips(runIndex, kind) }, `${count(comparison[kind].length)} ${kind}`);
  return [
    runName(group, runIndex),
    comparison.tasks > 0 ? element("b", {}, signedPoints(comparison.difference), " points") : "no task in common",
    comparison.interval ? comparison.interval.map(signedPoints).join(" to ") : "–",
    count(comparison.tasks),
    flipsButton("gained"),
    flipsButton("lost"),
  ];
}

function comparisonsSection(group, showFlips) {
  const [baseRun] = group.runs;
  const headings = ["Run", "Difference in pass@1", "95% interval", "Shared tasks", "Flipped tasks", ""];
  // The comparisons start at the second run.
  const rows = group.comparisons.map((comparison, index) => comparisonRow(group, index + 1, comparison, showFlips));
  return wideSection(["Paired with ", baseRun.name], table(headings, rows));
}
