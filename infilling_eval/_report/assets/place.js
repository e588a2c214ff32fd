// Where the reader is: the benchmark, the two runs, the filters and the task. The URL's fragment holds it, by names.

const NO_FILTERS = { verdict: "", cause: "", language: "", search: "" };
// Each counts from 1 in its run's menu of samples. 0 leaves the choice to the filters.
const NO_SAMPLES = { sample: 0, againstSample: 0 };

// `run` and `against` are indexes of runs. An empty `task` is the first that matches.
// `unknownTask` is one that a link names and the page lacks.
function startOf(group) {
  const run = otherRun(group, group.baseline) ?? 0;
  const against = otherRun(group, run);
  return { group, run, against, ...NO_FILTERS, ...NO_SAMPLES, task: "", unknownTask: "", figure: group.measure };
}

// The baseline, or for the baseline itself the first other run.
function otherRun(group, run) {
  if (group.runs.length === 1) return null;
  if (run !== group.baseline) return group.baseline;
  return run === 0 ? 1 : 0;
}

// By its whole id, or by the id as the list shows it.
function taskNamed(group, name) {
  return group.tasks.find(({ id }) => id === name) ?? group.tasks.find((task) => shortId(task) === name);
}

function fieldsOf(fragment) {
  return new URLSearchParams(fragment.slice(1));
}

// Whatever the page does not have is left as at the start.
function readPlace(fields) {
  const taskName = fields.get("task") ?? "";
  const group =
    groups.find(({ name }) => name === fields.get("benchmark")) ??
    groups.find((candidate) => taskNamed(candidate, taskName)) ??
    groups[0];
  const place = startOf(group);
  const runNamed = (field) => group.runs.findIndex(({ name }) => name === fields.get(field));
  const oneOf = (field, values) => (values.includes(fields.get(field)) ? fields.get(field) : place[field]);
  const task = taskNamed(group, taskName);

  if (runNamed("run") >= 0) place.run = runNamed("run");
  const isInRun = !task || task.runs[place.run] !== null;
  if (!isInRun) place.run = task.runs.findIndex((outcome) => outcome !== null);
  place.against = runNamed("against");
  if (place.against < 0 || place.against === place.run) place.against = otherRun(group, place.run);
  place.verdict = oneOf("verdict", verdictFilters(group).map(({ value }) => value));
  place.cause = oneOf("cause", causesIn(group));
  place.language = oneOf("language", languagesIn(group));
  place.figure = oneOf("figure", figureLabels(group).map(([key]) => key));
  place.search = fields.get("search") ?? "";
  if (!task) return { ...place, unknownTask: taskName };

  place.task = task.id;
  if (isInRun) {
    place.sample = Number(fields.get("sample")) || 0;
    place.againstSample = Number(fields.get("against_sample")) || 0;
  }
  // A filter that would hide the task is cleared.
  for (const filter of Object.keys(NO_FILTERS)) {
    if (!matchingTasks({ ...place, ...NO_FILTERS, [filter]: place[filter] }).includes(task)) place[filter] = "";
  }
  return place;
}

// A task is forgotten once the filters hide it, and the samples once their task or run is left.
function changed(place, changes) {
  const next = { ...place, unknownTask: "", ...changes };
  if (!matchingTasks(next).some(({ id }) => id === next.task)) next.task = "";
  const keepsSamples = ["task", "run", "against"].every((field) => next[field] === place[field]);
  return keepsSamples ? next : { ...next, ...NO_SAMPLES };
}

function fragmentOf(place) {
  const { group, verdict, cause, language, search, task, sample, figure } = place;
  const fields = {
    benchmark: group.name,
    run: group.runs[place.run].name,
    against: group.runs[place.against]?.name,
    verdict,
    cause,
    language,
    search,
    task,
    sample,
    against_sample: place.againstSample,
    figure: figure === group.measure ? "" : figure,
  };
  return "#" + new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
}
