// The main score over checkpoints. Its x is in percent, so it fits any window with its text at full size.

const CURVE = { top: 20, bottom: 220, height: 256 }; // pixels
const DASHES = ["none", "7 4", "2 3", "9 3 2 3"];

// Checkpoints of one training have one name but for the step. Each series is in the order of its steps.
function seriesOf(points) {
  const stem = ({ name, step }) => {
    const number = new RegExp(`(?<!\\d)0*${step}(?!\\d)`, "g");
    return number.test(name) ? name.replace(number, "") : "";
  };
  const sorted = [...points].sort((a, b) => a.step - b.step);
  return distinct(sorted.map(stem)).map((name) => sorted.filter((point) => stem(point) === name));
}

function pointMark({ runIndex, words, step, score, low, high }, x, y) {
  const stroke = { stroke: runColour(runIndex), "stroke-width": 1.5 };
  return shape(
    "svg",
    { class: "point", x: x(step) },
    shape("title", {}, words),
    shape("path", { class: "interval", d: `M-4 ${y(low)}h8m-4 0V${y(high)}m-4 0h8`, fill: "none", ...stroke }),
    shape("circle", { cy: y(score), r: 4, fill: runColour(runIndex) }),
    shape("text", { class: "letter", x: -10, y: y(score) - 5 }, runLetter(runIndex)),
  );
}

function levelMark({ runIndex, words, score }, y) {
  const line = { x2: "100%", y1: y(score), y2: y(score), stroke: runColour(runIndex), "stroke-dasharray": "3 3" };
  const letter = shape("text", { class: "letter", x: "100%", dx: 14, y: y(score) + 4 }, runLetter(runIndex));
  return shape("g", { class: "level" }, shape("title", {}, words), shape("line", line), letter);
}

function joints(series, seriesIndex, x, y) {
  const style = { class: "joint", "stroke-width": 1.5, "stroke-dasharray": DASHES[seriesIndex % DASHES.length] };
  return series.slice(1).map((to, index) => {
    const from = series[index];
    return shape("line", { ...style, x1: x(from.step), y1: y(from.score), x2: x(to.step), y2: y(to.score) });
  });
}

function curveChart(group) {
  const marks = group.runs.map(({ name, step, scores }, runIndex) => {
    const score = scores[group.measure];
    const [low, high] = scores.intervals[group.measure] ?? [score, score];
    return { runIndex, name, step, score, low, high, words: `${name}: ${percent(score)}` };
  });
  const points = marks.filter((mark) => mark.step !== null);
  const levels = marks.filter((mark) => mark.step === null);
  const steps = distinct(points.map((point) => point.step));
  if (steps.length < 2) return null;

  const stepTicks = ticks(Math.min(...steps), Math.max(...steps), 5, 1);
  const ends = marks.flatMap(({ low, high }) => [low, high]);
  const scoreTicks = ticks(Math.min(...ends), Math.max(...ends), 6, 0.01);
  const along = scale(stepTicks, 3, 97);
  const x = (step) => `${along(step)}%`;
  const y = scale(scoreTicks, CURVE.bottom, CURVE.top);
  const measure = isByText(group) ? "Exact match" : group.measure;
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });
  const description = points.map(({ step, score }) => `${percent(score)} at step ${step}`).join("; ");
  const drawing = shape(
    "svg",
    { id: "curve", width: "100%", height: CURVE.height, role: "img", "aria-label": `${measure}: ${description}` },
    percentAxis(scoreTicks, y, 0, "100%"),
    stepTicks.map((step) => [
      shape("line", { class: "axis", x1: x(step), x2: x(step), y1: CURVE.bottom, y2: CURVE.bottom + 4 }),
      shape("text", { x: x(step), y: CURVE.bottom + 16 }, compact.format(step)),
    ]),
    shape("text", { x: "50%", y: CURVE.height - 3 }, "Step"),
    shape("text", { transform: `translate(-44 ${(CURVE.top + CURVE.bottom) / 2}) rotate(-90)` }, measure),
    levels.map((level) => levelMark(level, y)),
    seriesOf(points).map((series, index) => joints(series, index, x, y)),
    points.map((point) => pointMark(point, x, y)),
  );
  const caption = ["Bars are 95% intervals.", levels.length > 0 ? " A level line is a run that has no step." : null];
  const chart = element("div", { className: "curve" }, drawing);
  return wideSection(`${measure} over checkpoints`, chart, legend(group), note(caption));
}
