// Charts in SVG: what they share, and the columns by length of the middle and by cause of failure.

const PANEL = { left: 36, top: 14, bottom: 104, height: 122 }; // pixels
const FEW_RUNS = 4; // leave room for decimals, and for two charts abreast

function shape(tag, attributes, ...children) {
  const node = document.createElementNS(document.getElementById("drawing").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return filled(node, children);
}

// Round numbers that cover `low` to `high` in about so many steps, none less than `least`.
function ticks(low, high, steps, least) {
  const rough = Math.max((high - low) / steps, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.floor(low / step + 1e-9);
  const last = Math.max(Math.ceil(high / step - 1e-9), first + 1);
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

// Gives a value's position, where the first tick is at `from` and the last at `to`.
function scale(values, from, to) {
  return (value) => from + ((to - from) * (value - values[0])) / (values.at(-1) - values[0]);
}

function percentAxis(values, y, left, right) {
  return values.map((value, index) => [
    shape("line", { class: index === 0 ? "axis" : "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
    shape("text", { class: "tick", x: left - 4, y: y(value) + 4 }, `${Number((100 * value).toFixed(1))}%`),
  ]);
}

function legend(group) {
  const items = group.runs.map((_, runIndex) => element("li", {}, runName(group, runIndex)));
  return element("ul", { className: "legend", ariaLabel: "Legend" }, items);
}

// A column for each run, over its letter. A column has a `share` and a `text`, or is null.
function panel(group, label, columns, values) {
  const isRoomy = columns.length <= FEW_RUNS;
  const pitch = isRoomy ? 30 : 23;
  const width = PANEL.left + pitch * Math.max(columns.length, 2);
  const y = scale(values, PANEL.bottom, PANEL.top);
  const words = columns.map((column, runIndex) => `${group.runs[runIndex].name}: ${column?.text ?? "no tasks"}`);
  const marks = columns.map((column, runIndex) => {
    const x = PANEL.left + ((width - PANEL.left) * (runIndex + 0.5)) / columns.length;
    const top = y(column?.share ?? 0);
    const box = { x: x - pitch / 2 + 3, y: top, width: pitch - 6, height: PANEL.bottom - top };
    const figure = column ? (100 * column.share).toFixed(isRoomy || column.share < 0.0995 ? 1 : 0) : "–";
    return shape(
      "g",
      {},
      shape("title", {}, words[runIndex]),
      shape("rect", { ...box, fill: runColour(runIndex) }),
      shape("text", { x, y: top - 3 }, figure),
      shape("text", { class: "letter", x, y: PANEL.bottom + 14 }, runLetter(runIndex)),
    );
  });
  const frame = { width, height: PANEL.height, role: "img", "aria-label": words.join("; ") };
  const drawing = shape("svg", frame, percentAxis(values, y, PANEL.left, width), marks);
  return element("figure", {}, drawing, element("figcaption", { style: `padding-left:${PANEL.left / 2}px` }, label));
}

// A panel for each of `parts`, on one scale. A part has a `label` and its `columns`.
function columnChart(group, title, caption, parts) {
  const frame = group.runs.length > FEW_RUNS ? wideSection : section;
  if (parts.length === 0) return frame(title, note("Nothing to show."));
  const highest = Math.max(...parts.flatMap(({ columns }) => columns.map((column) => column?.share ?? 0)));
  const values = ticks(0, highest, 5, 0.01);
  const panels = parts.map(({ label, columns }) => panel(group, label, columns, values));
  return frame(title, element("div", { className: "panels" }, panels), legend(group), note(caption));
}

function lengthChart(group) {
  const bins = group.runs.flatMap((run) => run.lengths).sort((a, b) => a.order - b.order);
  const columnOf = ({ rate, tasks }) => ({ share: rate, text: `${percent(rate)} of ${counted(tasks, "task")}` });
  const parts = distinct(bins.map((bin) => bin.label)).map((label) => {
    const found = group.runs.map((run) => run.lengths.find((bin) => bin.label === label));
    return {
      label: [label, element("br"), soft(taskRange(found))],
      columns: found.map((bin) => bin && columnOf(bin)),
    };
  });
  const title = `${isByText(group) ? "Exact match" : "Pass rate"} by length of the middle`;
  return columnChart(group, title, "By characters in the reference middle.", parts);
}

function causesIn(group) {
  return distinct(group.runs.flatMap((run) => Object.keys(run.causes)));
}

function causeCounts(group, cause) {
  const counts = group.runs.map((run, runIndex) => {
    return element("span", {}, element("b", {}, runLetter(runIndex)), " ", count(run.causes[cause] ?? 0));
  });
  return element("div", { className: "counts soft" }, counts);
}

function causeChart(group) {
  const parts = causesIn(group).map((cause) => ({
    label: [cause, causeCounts(group, cause)],
    columns: group.runs.map((run) => {
      const failures = run.causes[cause] ?? 0;
      const share = failures / run.scores.samples;
      return { share, text: `${percent(share)}, ${counted(failures, "sample")}` };
    }),
  }));
  const title = isByText(group) ? "Samples that do not match" : "Failures by cause";
  return columnChart(group, title, "Share of all samples, with their number below.", parts);
}
