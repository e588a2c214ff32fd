// Which run is best: a row for each run, in order of score, and a column for each benchmark.

function rankedScore(entry) {
  if (!entry) return "–";
  const score = percent(entry.score);
  if (entry.standing === "best") return element("b", { className: "good figure" }, score, " best");
  const mark = entry.standing === "within noise" ? soft(" within noise") : null;
  return element("span", { className: "figure" }, score, mark);
}

function rankingSection(ranking) {
  if (ranking === null) return null;
  const { runs, benchmarks, key } = ranking;
  const headings = benchmarks.map(({ title, measure }) => `${title}, ${measure.replace("_", " ")}`);
  const rows = runs.map((name) => [
    element("span", { className: "run" }, name),
    ...benchmarks.map(({ entries }) => rankedScore(entries.find((entry) => entry.run === name))),
  ]);
  const verdicts = benchmarks.map(({ verdict }) => (verdict ? element("p", { className: "run" }, verdict) : null));
  const node = wideSection("Ranking", table(["Run", ...headings], rows), verdicts, note(key));
  return Object.assign(node, { id: "ranking" });
}
