// Building blocks: elements, figures in words, bars, tables and lists of buttons.

const RUN_COLOURS = ["#3b76d8", "#e08a1e", "#8a5cd0", "#1a9c95", "#cc4f86", "#7b8a2a"];
const CONTROL_CODES = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

function spellOut(character) {
  if (character === "\r") return "\\r";
  return "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
}

// Every string reaches the page through this, as a text node, with control codes spelled out.
// Children may be nested in arrays, and null is left out.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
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

function distinct(values) {
  return [...new Set(values)];
}

function soft(...text) {
  return element("span", { className: "soft" }, text);
}

function note(...text) {
  return element("p", { className: "soft" }, text);
}

function runColour(runIndex) {
  return RUN_COLOURS[runIndex % RUN_COLOURS.length];
}

function runName(group, runIndex) {
  const swatch = element("span", { className: "swatch", style: `background:${runColour(runIndex)}` });
  return [swatch, group.runs[runIndex].name];
}

function section(title, ...content) {
  return element("section", {}, element("h2", {}, title), content);
}

function wideSection(title, ...content) {
  return element("section", { className: "wide" }, element("h2", {}, title), content);
}

function table(headings, rows) {
  const tableRow = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, tableRow("th", headings), rows.map((cells) => tableRow("td", cells)));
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

// Fills `container` with a button for each item, and chooses the first.
function fillWithChoices(container, items, labelOf, onChoose) {
  const buttons = items.map((item, index) => element("button", { onclick: () => choose(index) }, labelOf(item)));

  function choose(chosenIndex) {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosenIndex));
    onChoose(items[chosenIndex]);
  }

  container.replaceChildren(...buttons);
  if (items.length > 0) choose(0);
}
