// Building blocks: elements, figures in words, runs' marks, tables and menus.

const RUN_COLOURS = 10; // page.css has them
const CONTROL_CODES = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

function spellOut(character) {
  if (character === "\r") return "\\r";
  return "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
}

function element(tag, properties, ...children) {
  return filled(Object.assign(document.createElement(tag), properties), children);
}

// Every string reaches the page through this, as a text node, with control codes spelled out.
// Children may be nested in arrays, and null is left out.
function filled(node, children) {
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) {
      node.append(child);
    } else if (child != null) {
      node.append(String(child).replace(CONTROL_CODES, spellOut));
    }
  }
  return node;
}

function percent(fraction) {
  if (fraction == null) return "–";
  return (100 * fraction).toFixed(1) + "%";
}

function signedPoints(fraction) {
  const sign = fraction < 0 ? "−" : "+";
  return sign + Math.abs(100 * fraction).toFixed(1);
}

function count(number) {
  return number.toLocaleString("en");
}

function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

function distinct(values) {
  return [...new Set(values)];
}

function soft(...text) {
  return element("span", { className: "soft" }, text);
}

function note(...text) {
  return element("p", { className: "soft" }, text);
}

function caution(text) {
  return element("p", { className: "caution", role: "note" }, text);
}

function runColour(runIndex) {
  return `var(--run-${runIndex % RUN_COLOURS})`;
}

// A to Z, then AA. It tells runs apart without colour, and stands in for a long name.
function runLetter(runIndex) {
  const last = String.fromCharCode(65 + (runIndex % 26));
  return runIndex < 26 ? last : runLetter(Math.floor(runIndex / 26) - 1) + last;
}

function runBadge(group, runIndex) {
  const style = `background:${runColour(runIndex)}`;
  return element("span", { className: "badge", style, title: group.runs[runIndex].name }, runLetter(runIndex));
}

function runName(group, runIndex) {
  return element("span", { className: "run" }, runBadge(group, runIndex), " ", group.runs[runIndex].name);
}

function section(title, ...content) {
  return element("section", {}, element("h2", {}, title), content);
}

function wideSection(title, ...content) {
  return element("section", { className: "wide" }, element("h2", {}, title), content);
}

function folded(title, ...content) {
  return element("details", {}, element("summary", {}, title), content);
}

// A row's first cell is its heading. In a narrow window the rows wrap, and each cell shows its column's heading.
function table(headings, rows) {
  function cell(content, column) {
    if (column === 0) return element("th", { role: "rowheader", scope: "row" }, content);
    const heading = headings[column] instanceof Node ? headings[column].cloneNode(true) : headings[column];
    const label = element("div", { className: "label soft", ariaHidden: "true" }, heading);
    return element("td", { role: "cell" }, heading ? label : null, content);
  }

  const body = rows.map((cells) => element("tr", { role: "row" }, cells.map(cell)));
  const head = headings.map((heading) => element("th", { role: "columnheader", scope: "col" }, heading));
  return element(
    "table",
    { role: "table" },
    element("thead", {}, element("tr", { role: "row" }, head)),
    element("tbody", {}, body),
  );
}

function bar(fraction, colour, interval) {
  const fill = element("div", { className: "fill", style: `width:${100 * fraction}%;background:${colour}` });
  const track = element("div", { className: "track" }, fill);
  if (interval) {
    const [low, high] = interval;
    track.append(element("div", { className: "whisker", style: `left:${100 * low}%;width:${100 * (high - low)}%` }));
  }
  return track;
}

// Each option has a `value` and a `text`.
function menu(properties, options, onChoose) {
  const items = options.map(({ value, text }) => element("option", { value }, text));
  const node = element("select", properties, items);
  node.onchange = () => onChoose(options[node.selectedIndex].value);
  return node;
}

function labelled(text, control) {
  return element("label", {}, soft(text), control);
}
