// A line diff of a completion against the reference, by longest common subsequence.

const DIFF_LINES = 400;

// Each with its newline.
function firstLines(text) {
  const lines = text.match(/[^\n]*\n|[^\n]+/g) ?? [];
  return lines.slice(0, DIFF_LINES);
}

// The result's [i][j] is the most lines that oldLines from i on, and newLines from j on, have in common.
function commonLineCounts(oldLines, newLines) {
  const common = Array.from({ length: oldLines.length + 1 }, () => new Uint16Array(newLines.length + 1));
  for (let i = oldLines.length - 1; i >= 0; i--) {
    for (let j = newLines.length - 1; j >= 0; j--) {
      if (oldLines[i] === newLines[j]) {
        common[i][j] = common[i + 1][j + 1] + 1;
      } else {
        common[i][j] = Math.max(common[i + 1][j], common[i][j + 1]);
      }
    }
  }
  return common;
}

function diffLine(tag, sign, line) {
  const newlineMark = line.endsWith("\n") ? soft("↵") : null;
  return element(tag, {}, sign, line.replace("\n", ""), newlineMark);
}

function diff(reference, completion) {
  const oldLines = firstLines(reference);
  const newLines = firstLines(completion);
  const common = commonLineCounts(oldLines, newLines);

  function removingKeepsMost(i, j) {
    if (j === newLines.length) return true;
    return i < oldLines.length && common[i + 1][j] >= common[i][j + 1];
  }

  const listing = element("pre", { tabIndex: 0, role: "group", ariaLabel: "Reference against completion" });
  let i = 0;
  let j = 0;
  while (i < oldLines.length || j < newLines.length) {
    if (oldLines[i] === newLines[j]) {
      listing.append(diffLine("div", "  ", oldLines[i]));
      i += 1;
      j += 1;
    } else if (removingKeepsMost(i, j)) {
      listing.append(diffLine("del", "- ", oldLines[i]));
      i += 1;
    } else {
      listing.append(diffLine("ins", "+ ", newLines[j]));
      j += 1;
    }
  }
  if (Math.max(oldLines.length, newLines.length) === DIFF_LINES) {
    listing.append(soft(`The first ${DIFF_LINES} lines.`));
  }
  return listing;
}
