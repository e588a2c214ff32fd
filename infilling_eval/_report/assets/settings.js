// How each run was made and scored, and which tasks it left out.

function describeValue(value) {
  return typeof value === "string" && value.trim() === value && value !== "" ? value : JSON.stringify(value);
}

// As phrases, so that those that all runs share can be said once.
function runFacts(group, run) {
  const { tasks, samples } = run.scores;
  const facts = [run.partial ? `PARTIAL: ${count(tasks)} of ${count(group.size)} tasks` : counted(tasks, "task")];
  const leftOut = sum(run.leftOut.map(([, ids]) => ids.length));
  if (leftOut > 0) facts.push(`${count(leftOut)} left out`);
  facts.push(counted(samples, "sample"), `protocol ${run.protocol}`);
  if (!run.settings) return [...facts, "settings not recorded"];
  if (!isByText(group)) {
    facts.push(`timeout ${run.settings.timeout}`, `${run.settings.isolation} isolation`, `Python ${run.python}`);
  }
  if (run.settings.tests) facts.push(`tests ${run.settings.tests}`);
  const versions = Object.values(run.settings.toolchains ?? {}).flatMap((tools) => Object.entries(tools ?? {}));
  facts.push(...distinct(versions.map(([tool, version]) => `${tool} ${version}`)));
  if (run.settings.postprocess.length > 0) facts.push(`post-processing ${run.settings.postprocess.join(", ")}`);
  return facts;
}

// Given each run's phrases: those that all have, and each run's others.
function sharedAndOwn(byRun) {
  const shared = byRun[0].filter((fact) => byRun.every((facts) => facts.includes(fact)));
  return [shared, byRun.map((facts) => facts.filter((fact) => !shared.includes(fact)))];
}

// Runs that were scored with the same warning share a line.
function storedWarnings(group) {
  return distinct(group.runs.flatMap((run) => run.warnings)).map((warning) => {
    const warned = [...group.runs.keys()].filter((runIndex) => group.runs[runIndex].warnings.includes(warning));
    return caution([warned.map((runIndex) => [runBadge(group, runIndex), " "]), warning]);
  });
}

// Runs that left out the same tasks for a reason share a line.
function leftOutNotes(group) {
  const byRun = group.runs.map((run) => run.leftOut.map((entry) => JSON.stringify(entry)));
  return distinct(byRun.flat()).map((entry) => {
    const [reason, ids] = JSON.parse(entry);
    const badges = byRun.map((entries, index) => (entries.includes(entry) ? [runBadge(group, index), " "] : null));
    return folded([badges, `${counted(ids.length, "task")} left out: ${reason}`], note(ids.join(", ")));
  });
}

function generationNotes(group) {
  const byRun = group.runs.map((run) => {
    const settings = Object.entries(run.generation ?? {}).filter(([, value]) => value !== null);
    return settings.map(([name, value]) => `${name} ${describeValue(value)}`);
  });
  if (byRun.flat().length === 0) return null;
  const [shared, own] = sharedAndOwn(byRun);
  const lines = own.map((facts, runIndex) => {
    const words = byRun[runIndex].length > 0 ? facts.join(" · ") : "not recorded";
    return words ? note(runBadge(group, runIndex), " ", words) : null;
  });
  return folded("How the samples were generated", shared.length > 0 ? note(shared.join(" · ")) : null, lines);
}
