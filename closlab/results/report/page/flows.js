// Completion times and slowdowns: a colour for each variant, or for each workload of a single run.

/** A curve with unfinished flows runs on, level, to `endUs`. */
function cdfTrace({ name, colour, isDashed, cdf }, startUs, endUs) {
  const points = [[cdf[0]?.[0] ?? startUs, 0], ...cdf];
  if (points.at(-1)[1] < 1) points.push([endUs, points.at(-1)[1]]);
  return {
    name, mode: "lines", line: { color: colour, shape: "hv", dash: isDashed ? "dot" : "solid" },
    hovertemplate: "%{y:.1%} by %{x:,.4~r} µs", x: points.map(([time]) => time), y: points.map(([, share]) => share),
  };
}

function slowdownTraces({ name, colour, sizes }) {
  const trace = (column, what, dash, symbol) => ({
    name, legendgroup: name, showlegend: column === 1, mode: "lines+markers",
    line: { color: colour, dash }, marker: { symbol, size: column === 1 ? 7 : 12 },
    x: sizes.map(([size]) => size), y: sizes.map((point) => point[column]), customdata: sizes.map((point) => point[3]),
    hovertemplate: `${what} %{y:.3~f} at %{x:.3~s}B, of %{customdata} flows`,
  });
  return [trace(1, "median", "solid", "circle"), trace(2, "p99", "dot", "triangle-up-open")];
}

/** A logarithmic axis whose ticks are whole figures. Plotly's own would read 5, 100, 2, 5. */
const logTicks = (values, tickformat) =>
  ({ type: "log", tickformat, dtick: most(values) > 300 * Math.min(...values) ? 1 : "D2" });

function flowCharts(parent, prefix, curves) {
  clearCharts(parent);
  const times = curves.flatMap((curve) => curve.cdf.map(([time]) => time));
  if (!times.length) return parent.append(aside("No flow has a completion time."));
  const startUs = Math.min(...times), endUs = 1.04 * most(times);
  const timed = curves.filter((curve) => curve.cdf.length || curve.isDashed);
  chart(parent, `${prefix}completion times`, timed.map((curve) => cdfTrace(curve, startUs, endUs)), () => ({
    xaxis: axis("flow completion time (µs)", endUs > 30 * startUs ? logTicks(times, ",~r") : { range: [0, endUs], exponentformat: "none", separatethousands: true }),
    yaxis: axis("share of flows finished", { range: [0, 1.03], tickformat: ".0%" }),
  }));
  const sized = curves.filter((curve) => curve.sizes.length && !curve.isDashed);
  if (!sized.length) return;
  const sizes = [...new Set(sized.flatMap((curve) => curve.sizes.map(([size]) => size)))];
  const ticks = sizes.length <= 4 ? { type: "log", tickvals: sizes, ticktext: sizes.map(bytes) } : logTicks(sizes, "~s");
  chart(parent, `${prefix}slowdown by size`, sized.flatMap(slowdownTraces), () => ({
    xaxis: axis("flow size (bytes)", { ...ticks }),
    yaxis: axis("slowdown", { rangemode: "tozero" }),
  }));
}

/** A job is left out. Its flows are its connections, whose times include all their waits. */
function showFlows() {
  const names = DATA.figures.slice(0, -1).map((part) => part.name);
  const groups = [...names.keys()].filter((group) => !DATA.figures[group].is_job);
  if (!groups.length) return;
  const charts = element("div", { className: "grid" });
  const isDashed = (variant, group) => isComparison() && DATA.figures[group].withheld[variant];
  const anyDashed = isComparison() && DATA.figures.some((part) => part.withheld?.includes(true));
  const made = section("flows", "Flows", aside("All seeds together. A curve that ends below 100% has unfinished flows. "
    + "A dot is the median slowdown, and a triangle the 99th percentile."
    + (anyDashed ? " A dotted curve is of a variant that did not complete, and its slowdowns are left out." : "")));
  const curve = (name, place, variant, group) =>
    ({ name, colour: colourOf(place), isDashed: isDashed(variant, group), ...DATA.curves[variant][group] });
  if (DATA.variants.length === 1) {
    made.append(charts);
    return flowCharts(charts, "", groups.map((group) => curve(names[group], group, 0, group)));
  }
  const draw = (group) => flowCharts(charts, `${names[group]}: `,
    DATA.curves.map((_, variant) => curve(variantLabel(DATA.variants[variant]), variant, variant, group)));
  const choice = chooser("workload", "Workload", groups.map((group) => names[group]), (place) => draw(groups[place]));
  made.append(element("div", { className: "controls" }, choice), charts);
  draw(groups[0]);
}
