// Reads the page's data, and shows one benchmark at a time. A group is the runs of one benchmark.

const { groups, ranking, strings } = JSON.parse(document.getElementById("data").textContent);
const main = document.getElementById("report");
const tabs = groups.map((group) => element("button", { onclick: () => changeTab(group) }, group.name));

let place = null;
let lastChosen = ""; // the fragment of the last place that the reader chose, other than by a tab
let views = []; // the parts that follow the place. Each keeps its controls, and so the focus.

function showGroup(group) {
  const hadFocus = main.contains(document.activeElement);
  const breakdowns = breakdownViews(group);
  const browser = taskBrowser(group);
  const sections = [
    rankingSection(ranking),
    scoresSection(group),
    editorSection(group),
    curveChart(group),
    comparisonsSection(group),
    ...breakdowns.map((view) => view.node),
    lengthChart(group),
    causeChart(group),
    browser.node,
  ];
  views = [...breakdowns, browser];
  main.replaceChildren(...sections.filter((node) => node !== null));
  tabs.forEach((tab, index) => (tab.ariaPressed = groups[index] === group));
  if (hadFocus) tabs[groups.indexOf(group)].focus();
}

function show(next) {
  if (next.group !== place?.group) showGroup(next.group);
  place = next;
  for (const view of views) view.update(place);
}

function push(next) {
  const before = fragmentOf(place);
  show(next);
  if (fragmentOf(place) !== before) history.pushState(null, "", fragmentOf(place));
}

// A step that Back undoes.
function go(changes) {
  push(changed(place, changes));
  lastChosen = fragmentOf(place);
}

// A step too small for Back, such as one key. Browsers ignore a flood of new URLs, so a held key waits for its release.
function adjust(changes, isKeyHeld = false) {
  show(changed(place, changes));
  lastChosen = fragmentOf(place);
  if (!isKeyHeld) history.replaceState(null, "", lastChosen);
}

// For what is already shown. Drawing it again would take the focus from its control.
function record(changes) {
  place = { ...place, ...changes };
  lastChosen = fragmentOf(place);
  history.replaceState(null, "", lastChosen);
}

// The runs and the filters go along where the benchmark has them, and all come back with their own tab.
function changeTab(group) {
  const fields = fieldsOf(lastChosen);
  if (fields.get("benchmark") !== group.name) fields.delete("task");
  fields.set("benchmark", group.name);
  push(readPlace(fields));
}

function followLink() {
  show(readPlace(fieldsOf(location.hash)));
  lastChosen = location.hash && fragmentOf(place);
  if (["task", "unknownTask", ...Object.keys(NO_FILTERS)].some((field) => place[field] !== "")) focusTasks();
}

function focusTasks() {
  const list = document.getElementById("tasks");
  list.closest("section").scrollIntoView();
  list.focus({ preventScroll: true });
}

document.getElementById("benchmarks").append(...tabs);
document.getElementById("skip").onclick = (event) => {
  event.preventDefault(); // the fragment holds the place
  focusTasks();
};
addEventListener("popstate", followLink); // Back, Forward, and a link pasted into this tab

followLink();
