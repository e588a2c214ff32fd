"use strict";
const { groups, strings } = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#3b76d8", "#e08a1e", "#8a5cd0", "#1a9c95", "#cc4f86", "#7b8a2a"];
const PAGE_SIZE = 100;
const DIFF_LINES = 400;

// Every string reaches the page through `el`, as a text node, with control codes spelled out.
const visible = (text) =>
  text.replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, (c) =>
    c === "\r" ? "\\r" : "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));

function el(kind, properties, ...children) {
  const node = Object.assign(document.createElement(kind), properties);
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) node.append(child instanceof Node ? child : visible(String(child)));
  }
  return node;
}

const percent = (value) => (value == null ? "–" : (100 * value).toFixed(1) + "%");
const points = (value) => (value < 0 ? "−" : "+") + Math.abs(100 * value).toFixed(1);
const count = (value) => value.toLocaleString("en");
const soft = (...text) => el("span", { className: "soft" }, text);
const note = (...text) => el("p", { className: "soft" }, text);
const colour = (index) => COLOURS[index % COLOURS.length];
const named = (run, index) => [el("span", { className: "swatch", style: `background:${colour(index)}` }), run.name];
const section = (title, wide, ...content) => el("section", { className: wide ? "wide" : "" }, el("h2", {}, title), content);
const table = (heads, rows) =>
  el("table", {}, el("tr", {}, heads.map((head) => el("th", {}, head))),
    rows.map((row) => el("tr", {}, row.map((cell) => el("td", {}, cell)))));

function bar(value, fill, interval) {
  const whisker = interval && `left:${100 * interval[0]}%;width:${100 * (interval[1] - interval[0])}%`;
  return el("div", { className: "track" },
    el("div", { className: "fill", style: `width:${100 * value}%;background:${fill}` }),
    whisker && el("div", { className: "whisker", style: whisker }));
}

// A list of buttons of which one is chosen.
function choices(container, items, label, choose) {
  const buttons = items.map((item) => el("button", { onclick: (event) => pick(event.currentTarget, item) }, label(item)));
  function pick(button, item) {
    for (const other of buttons) other.setAttribute("aria-pressed", other === button);
    choose(item);
  }
  container.replaceChildren(...buttons);
  if (items.length) pick(buttons[0], items[0]);
  return container;
}

function scores(group) {
  const ks = [...new Set(group.runs.flatMap((run) => Object.keys(run.pass_at_k)))].sort((a, b) => a - b);
  const score = (run, k) => el("div", { className: "figure" },
    el("b", {}, percent(run.pass_at_k[k])), el("br"), run.intervals[k] && soft(run.intervals[k].map(percent).join(" to ")));
  const about = ({ settings, python, tasks, samples }) => [
    tasks < group.size ? `PARTIAL: ${count(tasks)} of ${count(group.size)} tasks` : `${count(tasks)} tasks`,
    `${count(samples)} samples`,
    settings ? `timeout ${settings.timeout}, ${settings.isolation} isolation, Python ${python}` : "settings not recorded",
    ...(settings?.postprocess ?? []),
  ].join(" · ");
  const rows = group.runs.map((run, i) => [
    [named(run, i), el("br"), soft(about(run))], bar(run.pass_at_k[1], colour(i), run.intervals[1]),
    ...ks.map((k) => score(run, k)), percent(run.exact_match), percent(run.edit_similarity),
  ]);
  const scale = group.scale.map((row) => [[row.name, " ", soft(row.source)], bar(row.score, "#98a2b0"), percent(row.score)]);
  return section("Scores", true,
    table(["Run", "", ...ks.map((k) => `pass@${k}`), "Exact match", "Edit similarity"], [...rows, ...scale]),
    note("Intervals are 95%, clustered by the function that tasks were cut from. ",
      scale.length > 0 && "Grey rows are for scale and cover the whole benchmark; published scores used their authors' own prompts and sampling."));
}

function comparisons(group, showFlips) {
  const rows = group.comparisons.map((c, i) => [
    named(group.runs[i + 1], i + 1),
    c.tasks ? el("b", {}, points(c.difference), " points") : "no task in common",
    c.interval ? c.interval.map(points).join(" to ") : "–", count(c.tasks),
    ...["gained", "lost"].map((kind) => el("button", { onclick: () => showFlips(i + 1, kind) }, `${count(c[kind].length)} ${kind}`)),
  ]);
  return rows.length > 0 && section(["Paired with ", group.runs[0].name], true,
    table(["Run", "Difference in pass@1", "95% interval", "Shared tasks", "Flipped tasks", ""], rows));
}

// One group of bars for each label, and one bar in it for each run.
function chart(title, group, labels, cell, caption) {
  const bars = labels.map((label) => [
    group.runs.map((run, i) => {
      const [value, text] = cell(run, label);
      return [el("span", {}, i === 0 && label), bar(value, colour(i)), soft(text)];
    }),
    el("div", { className: "gap" }),
  ]);
  return section(title, false, labels.length ? [el("div", { className: "bars" }, bars), note(caption)] : note("Nothing to show."));
}

function charts(group) {
  const bins = group.runs.flatMap((run) => run.lengths).sort((a, b) => a.order - b.order);
  const causes = [...new Set(group.runs.flatMap((run) => Object.keys(run.causes)))];
  const share = (run, cause) => (run.causes[cause] ?? 0) / run.samples;
  const largest = Math.max(...group.runs.flatMap((run) => causes.map((cause) => share(run, cause))));
  return [
    chart("Pass rate by length of the middle", group, [...new Set(bins.map((bin) => bin.label))], (run, label) => {
      const bin = run.lengths.find((other) => other.label === label);
      return bin ? [bin.rate, `${percent(bin.rate)} of ${count(bin.tasks)} tasks`] : [0, "no tasks"];
    }, "Characters in the reference middle."),
    chart("Failures by cause", group, causes, (run, cause) =>
      [share(run, cause) / largest, `${percent(share(run, cause))} (${count(run.causes[cause] ?? 0)})`], "Share of all samples."),
  ];
}

// A line diff by longest common subsequence.
function diff(reference, completion) {
  const [a, b] = [reference, completion].map((text) => (text.match(/[^\n]*\n|[^\n]+/g) ?? []).slice(0, DIFF_LINES));
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const line = (kind, sign, text) => el(kind, {}, sign, text.replace("\n", ""), text.endsWith("\n") && soft("↵"));
  const lines = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) { lines.push(line("div", "  ", a[i++])); j++; }
    else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) lines.push(line("del", "- ", a[i++]));
    else lines.push(line("ins", "+ ", b[j++]));
  }
  return el("pre", {}, lines, Math.max(a.length, b.length) === DIFF_LINES && soft(`The first ${DIFF_LINES} lines.`));
}

function showSample(target, task, variant) {
  const [completion, raw, result] = variant.slice(0, 3).map((index) => strings[index]);
  const reference = strings[task.reference];
  const mark = el("mark", { className: completion.trim() ? "" : "blank" }, completion);
  const program = el("pre", {}, strings[task.prefix], mark, strings[task.suffix]);
  const titled = (title, content) => [el("h3", {}, title), content];
  target.replaceChildren(el("div", {},
    el("pre", { className: `error ${result === "passed" ? "good" : "bad"}` }, result),
    titled("Prefix, completion (highlighted) and suffix", program),
    reference != null && titled("Reference (−) against completion (+)", reference === completion ? note("They are the same.") : diff(reference, completion)),
    raw !== "" && titled("Before post-processing", el("pre", {}, raw))));
  requestAnimationFrame(() => { program.scrollTop = mark.offsetTop - 160; });
}

function showTask(target, group, task, run, cause) {
  const sample = el("div");
  const entries = task.runs.flatMap((outcome, i) => (outcome?.variants ?? []).map((variant) => ({ i, variant })));
  const rank = ({ i, variant }) => 2 * (i !== run) + (cause !== "" && strings[variant[3]] !== cause);
  entries.sort((x, y) => rank(x) - rank(y));
  const label = ({ i, variant: [completion, , , why, times] }) => [
    group.runs.length > 1 && el("span", {}, named(group.runs[i], i)),
    el("span", { className: strings[why] === "passed" ? "good" : "bad" }, strings[why]), soft(`×${times}`),
    el("code", { className: "grow" }, strings[completion].trim().slice(0, 120) || "(blank)"),
  ];
  const hidden = task.runs.reduce((sum, outcome) => sum + (outcome?.samples ?? 0), 0) - entries.reduce((sum, e) => sum + e.variant[4], 0);
  target.replaceChildren(el("div", {}, el("h3", {}, task.id),
    choices(el("div", { className: "list short", hidden: entries.length < 2 }), entries, label, (e) => showSample(sample, task, e.variant)),
    hidden > 0 && note(`${count(hidden)} more samples are only in the results file, to keep this page quick.`), sample));
}

function browser(group) {
  const select = (id, options) => el("select", { id, ariaLabel: id, onchange: () => update(0) }, options.map(([value, text]) => el("option", { value }, text)));
  const flips = group.runs.length > 1 ? [["gained", "Gained over the first run"], ["lost", "Lost from the first run"]] : [];
  const run = select("run", group.runs.map(({ name }, i) => [i, name]));
  const verdict = select("verdict", [["", "Any verdict"], ["passed", "Every sample passed"], ["failed", "Some sample failed"], ["never", "No sample passed"], ...flips]);
  const cause = select("cause", [["", "Any cause"], ...[...new Set(group.runs.flatMap((r) => Object.keys(r.causes)))].map((c) => [c, c])]);
  const search = el("input", { id: "search", type: "search", placeholder: "Task id", ariaLabel: "Task id", oninput: () => update(0) });
  const [list, pager, detail] = [el("div", { id: "tasks", className: "list" }), el("div", { id: "pager", className: "controls" }), el("div", { id: "detail" })];

  function matches(task) {
    const [first, own] = [task.runs[0], task.runs[run.value]];
    if (!own || !task.id.toLowerCase().includes(search.value.trim().toLowerCase())) return false;
    const tests = {
      "": true, passed: own.passed === own.samples, failed: own.passed < own.samples, never: !own.passed,
      gained: first && own.passed && !first.passed, lost: first && first.passed && !own.passed,
    };
    return tests[verdict.value] && (!cause.value || own.variants.some((variant) => strings[variant[3]] === cause.value));
  }

  function update(start) {
    const found = group.tasks.filter(matches);
    const tally = (own) => (own ? el("span", { className: own.passed === own.samples ? "good" : own.passed ? "" : "bad" }, `${own.passed}/${own.samples}`) : soft("–"));
    const label = (task) => [el("span", { className: "grow" }, task.id.replace(/^\w+Infilling\w*\//, "")), task.runs.map(tally)];
    detail.replaceChildren();
    choices(list, found.slice(start, start + PAGE_SIZE), label, (task) => showTask(detail, group, task, +run.value, cause.value));
    list.scrollTop = 0;
    pager.replaceChildren(
      el("button", { disabled: !start, onclick: () => update(start - PAGE_SIZE) }, "Previous"),
      el("button", { disabled: start + PAGE_SIZE >= found.length, onclick: () => update(start + PAGE_SIZE) }, "Next"),
      soft(found.length ? `${count(start + 1)}–${count(Math.min(start + PAGE_SIZE, found.length))} of ${count(found.length)} tasks` : "No task matches"));
  }

  const node = section("Tasks", true, el("div", { className: "controls" }, run, verdict, cause, search),
    el("div", { className: "browser" }, el("div", {}, list, pager), detail));
  update(0);
  return [node, (index, kind) => {
    [run.value, verdict.value, cause.value, search.value] = [index, kind, "", ""];
    update(0);
    node.scrollIntoView();
  }];
}

choices(document.getElementById("benchmarks"), groups, (group) => group.name, (group) => {
  const [tasks, showFlips] = browser(group);
  document.getElementById("report").replaceChildren(...[scores(group), comparisons(group, showFlips), ...charts(group), tasks].filter(Boolean));
});
