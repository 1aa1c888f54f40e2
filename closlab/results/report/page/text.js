// Figures as text, and text that must fit a width. A long name is wrapped, and never cut.

const percent = (share) => (share == null ? UNKNOWN : `${Math.round(100 * share)}%`);

function number(value) {
  if (value == null) return UNKNOWN;
  const digits = Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en-US", digits);
}

function bytes(value) {
  if (value == null) return UNKNOWN;
  const [size, unit] = [[1e9, "GB"], [1e6, "MB"], [1e3, "KB"]].find(([least]) => value >= least) ?? [1, "B"];
  return `${number(Number((value / size).toPrecision(3)))} ${unit}`;
}

const RULER = document.createElement("canvas").getContext("2d");

function textWidth(text, size = 12) {
  RULER.font = `${size}px ${FONT}`;
  return RULER.measureText(text).width;
}

/** Breaks text into lines of at most `width` pixels: after a space or a sign if it can, and else anywhere. */
function wrap(text, width, size = 12) {
  const fits = (line) => textWidth(line.trimEnd(), size) <= width;
  const lines = [""];
  for (const word of text.split(/(?<=[\s,=_/-])/u)) {
    for (const piece of fits(word) ? [word] : [...word]) {
      if (lines.at(-1) && !fits(lines.at(-1) + piece)) lines.push("");
      lines[lines.length - 1] += piece;
    }
  }
  return lines;
}

/** Lines as one label of a chart. Plotly takes nothing in them for markup. */
const markup = (lines) => lines
  .map((line) => line.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"))
  .join("<br>");
