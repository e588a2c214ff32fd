// The task browser: its filters, and the list of the tasks that match them.

const PAGE_SIZE = 100;
const BENCHMARK_PREFIX = /^\w+Infilling\w*\//;
const KEY_STEPS = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };

// Whether `winner` has a task that `loser` lacks, and not just by having more samples. It is the rule of
// comparison.py, for any two runs. Either outcome may be null.
function isFlip(winner, loser) {
  return winner?.passed > 0 && loser?.passed === 0 && winner.samples - winner.passed < loser.samples;
}

// Each test is given the chosen run's outcome on a task, and that of the run compared, which may be null.
function verdictFilters(group) {
  const [passed, failed] = isByText(group) ? ["matched", "differs"] : ["passed", "failed"];
  const filters = [
    { value: "", text: "Any verdict", test: () => true },
    { value: "passed", text: `Every sample ${passed}`, test: (own) => own.passed === own.samples },
    { value: "failed", text: `Some sample ${failed}`, test: (own) => own.passed < own.samples },
    { value: "never", text: `No sample ${passed}`, test: (own) => own.passed === 0 },
  ];
  if (group.runs.length === 1) return filters;
  return [
    ...filters,
    { value: "gained", text: "Gained", test: (own, other) => isFlip(own, other) },
    { value: "lost", text: "Lost", test: (own, other) => isFlip(other, own) },
  ];
}

function shortId(task) {
  return task.id.replace(BENCHMARK_PREFIX, "");
}

// Empty unless there is a choice.
function languagesIn(group) {
  const languages = distinct(group.tasks.map((task) => strings[task.language])).sort();
  return languages.length > 1 ? languages : [];
}

function matchingTasks({ group, run, against, verdict, cause, language, search }) {
  const { test } = verdictFilters(group).find(({ value }) => value === verdict);
  const part = search.trim().toLowerCase();
  return group.tasks.filter((task) => {
    const own = task.runs[run];
    if (!own || !task.id.toLowerCase().includes(part) || !test(own, task.runs[against])) return false;
    if (language !== "" && strings[task.language] !== language) return false;
    return cause === "" || own.variants.some((stored) => readVariant(stored).cause === cause);
  });
}

function whyEmpty(place) {
  const { group, run, against, verdict } = place;
  const unfiltered = matchingTasks({ ...place, ...NO_FILTERS, verdict }).length;
  if (unfiltered > 0) return `The other filters hide the ${counted(unfiltered, "task")} with this verdict.`;
  const name = group.runs[run].name;
  if (verdict !== "gained" && verdict !== "lost") return `No task of ${name} has this verdict.`;
  const other = group.runs[against].name;
  const isShared = group.tasks.some((task) => task.runs[run] && task.runs[against]);
  return isShared ? `${name} ${verdict} no task against ${other}.` : `${name} and ${other} have no task in common.`;
}

function passCount(outcome) {
  if (!outcome) return soft("–");
  let className = "";
  if (outcome.passed === outcome.samples) {
    className = "good";
  } else if (outcome.passed === 0) {
    className = "bad";
  }
  return element("span", { className }, `${outcome.passed}/${outcome.samples}`);
}

// In the order of their letters, whichever of them is the chosen one.
function shownRuns({ run, against }) {
  return against === null ? [run] : [Math.min(run, against), Math.max(run, against)];
}

function taskOption(place, task, position, total) {
  const properties = { id: `task-${position}`, role: "option", ariaPosInSet: position + 1, ariaSetSize: total };
  return element(
    "div",
    { ...properties, onclick: () => go({ task: task.id }) },
    element("span", { className: "grow" }, shortId(task)),
    shownRuns(place).map((run) => element("span", {}, soft(runLetter(run), " "), passCount(task.runs[run]))),
  );
}

// The list is one tab stop. It holds the page of tasks that the chosen one is in.
function taskList() {
  const list = element("div", { id: "tasks", className: "list", role: "listbox", ariaLabel: "Tasks", tabIndex: 0 });
  const button = (text, target, ariaLabel) => element("button", { onclick: () => turnTo(target()), ariaLabel }, text);
  const previous = button("Previous", () => chosen - 1, "Previous task");
  const next = button("Next", () => chosen + 1, "Next task");
  const back = button(`−${PAGE_SIZE}`, () => start - PAGE_SIZE, `Back ${PAGE_SIZE} tasks`);
  const forward = button(`+${PAGE_SIZE}`, () => start + PAGE_SIZE, `Forward ${PAGE_SIZE} tasks`);
  const range = element("span", { className: "soft", role: "status" });
  const pager = element("div", { id: "pager", className: "controls" }, previous, next, back, forward, range);
  const node = element("div", {}, list, pager);
  let tasks = [];
  let chosen = 0;
  let start = 0;

  function turnTo(position) {
    if (tasks[position]) go({ task: tasks[position].id });
  }

  list.onkeydown = (event) => {
    if (!Object.hasOwn(KEY_STEPS, event.key) || event.altKey || tasks.length === 0) return;
    event.preventDefault();
    const position = Math.max(0, Math.min(chosen + KEY_STEPS[event.key], tasks.length - 1));
    adjust({ task: tasks[position].id }, event.repeat);
  };
  list.onkeyup = (event) => {
    if (Object.hasOwn(KEY_STEPS, event.key)) adjust({});
  };

  function markChosen() {
    const option = list.children[chosen - start];
    for (const other of list.children) other.ariaSelected = other === option;
    if (!option) return list.removeAttribute("aria-activedescendant");
    list.setAttribute("aria-activedescendant", option.id);
    // Not scrollIntoView, which would move the page too.
    const least = option.offsetTop + option.offsetHeight - list.clientHeight;
    list.scrollTop = Math.min(Math.max(list.scrollTop, least), option.offsetTop);
  }

  // Returns the chosen task, if any matches.
  function update(place) {
    tasks = matchingTasks(place);
    chosen = Math.max(tasks.findIndex((task) => task.id === place.task), 0);
    start = chosen - (chosen % PAGE_SIZE);
    const page = tasks.slice(start, start + PAGE_SIZE);
    const stop = start + page.length;
    list.replaceChildren(...page.map((task, index) => taskOption(place, task, start + index, tasks.length)));
    markChosen();
    previous.ariaDisabled = chosen === 0; // a disabled button would drop the focus
    next.ariaDisabled = chosen >= tasks.length - 1;
    back.ariaDisabled = start === 0;
    forward.ariaDisabled = stop === tasks.length;
    back.hidden = forward.hidden = tasks.length <= PAGE_SIZE;
    const span = `${count(start + 1)}–${count(stop)} of ${counted(tasks.length, "task")}`;
    const words = stop > 0 ? span : "No task matches";
    if (range.textContent !== words) range.textContent = words;
    return tasks[chosen];
  }

  return { node, update };
}

function taskBrowser(group) {
  const runs = group.runs.map((run, runIndex) => ({ value: runIndex, text: `${runLetter(runIndex)}: ${run.name}` }));
  const anyOf = (text, values) => [{ value: "", text }, ...values.map((value) => ({ value, text: value }))];
  const causes = anyOf("Any cause", causesIn(group));
  const languages = anyOf("Any language", languagesIn(group));
  // Choosing the other menu's run swaps the two.
  const chooseRun = (run) => go({ run, against: run === place.against ? place.run : place.against });
  const chooseAgainst = (against) => go({ against, run: against === place.run ? place.against : place.run });
  const controls = {
    run: menu({ id: "run" }, runs, chooseRun),
    against: menu({ id: "against" }, runs, chooseAgainst),
    verdict: menu({ id: "verdict" }, verdictFilters(group), (verdict) => go({ verdict, task: "" })),
    cause: menu({ id: "cause" }, causes, (cause) => go({ cause, task: "" })),
    language: menu({ id: "language" }, languages, (language) => go({ language, task: "" })),
    search: element("input", { id: "search", type: "search" }),
  };
  controls.search.oninput = () => {
    const move = place.search === "" ? go : adjust;
    move({ search: controls.search.value, task: "" });
  };
  const list = taskList();
  const difference = element("div", { id: "difference", className: "run" });
  const detail = element("div", { id: "detail" });
  const node = wideSection(
    "Tasks",
    element(
      "div",
      { className: "controls" },
      labelled("Run", controls.run),
      group.runs.length > 1 ? labelled("Compared with", controls.against) : null,
      labelled("Verdict", controls.verdict),
      labelled("Cause", controls.cause),
      languages.length > 1 ? labelled("Language", controls.language) : null,
      labelled("Task id", controls.search),
    ),
    difference,
    element("div", { className: "browser" }, list.node, detail),
  );

  function update(shown) {
    for (const [field, control] of Object.entries(controls)) {
      if (control.value !== String(shown[field])) control.value = shown[field];
    }
    difference.replaceChildren(...pairDifference(shown));
    const hadFocus = detail.contains(document.activeElement);
    const task = list.update(shown);
    if (task) {
      showTask(detail, shown, task);
    } else {
      detail.replaceChildren(element("p", {}, whyEmpty(shown)));
    }
    if (shown.unknownTask) detail.prepend(caution(`The link names ${shown.unknownTask}, a task that is not here.`));
    if (hadFocus) document.getElementById("tasks").focus({ preventScroll: true });
  }

  return { node, update };
}
