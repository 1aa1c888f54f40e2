// One run over time: its queues, rates, pauses, quality bands and counters; and its events.

const MOST_LINES = 8;
const MOST_BANDS = 32;
const MOST_EVENT_LINES = 20;
const LINE_CHARTS = [
  { metric: "depth", title: "queues", unit: "bytes queued", format: "~s" },
  { metric: "rate", title: "rates", unit: "Gb/s on the wire" },
];

/** The series with the largest sums (the smallest, for a `sign` of -1), and words that say so if some are left out. */
function highest(series, count, sign = 1) {
  const ranked = series.map((each) => [each.values.reduce((sum, value) => sum + sign * value, 0), each]);
  const chosen = ranked.sort((a, b) => b[0] - a[0]).slice(0, count).map(([, each]) => each);
  return [chosen, series.length > count ? `: the ${sign > 0 ? "highest" : "lowest"} ${count} of ${number(series.length)}` : ""];
}

const timeAxis = (range) => axis("time (µs)", { range, exponentformat: "none", separatethousands: true });

/** The time axis, with a line for each event if they are few. */
function timeLayout(run) {
  const outer = run.events.filter(([, , kind]) => ["fail", "restore", "set", "deadlock"].includes(kind));
  const marked = [run.events, outer, []].find((events) => events.length <= MOST_EVENT_LINES);
  const line = { color: "#8895a3", width: 1, dash: "dot" };
  return {
    xaxis: timeAxis([run.from_us, run.times.at(-1)]),
    shapes: marked.map(([x]) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line })),
  };
}

/** Draws the charts of a run into `parent`. `picked` is a node's name, a lane, or nothing for the whole fabric. */
class TimeCharts {
  constructor(parent, run, picked) {
    Object.assign(this, { parent, run, picked });
  }

  add(title, traces, layoutFor) {
    const { parent, run, picked } = this, where = picked?.peer ? linkName(picked) : picked;
    chart(parent, where ? `${where}: ${title}` : title, traces, (width) => ({ ...timeLayout(run), ...layoutFor(width) }),
      isComparison() ? [runLabel(run)] : []);
  }

  lines(series, { title, unit, format }, nameOf) {
    const [chosen, which] = highest(series, MOST_LINES), { times } = this.run;
    const traces = chosen.map((each, place) => ({
      name: nameOf(each), x: times, y: each.values, mode: times.length > 1 ? "lines" : "markers",
      line: { color: colourOf(place), width: 1.5 },
    }));
    this.add(title + which, traces, () => ({ yaxis: axis(unit, { rangemode: "tozero", tickformat: format }) }));
  }

  /** Charts the goodput of all variants, with the events of the chosen one. */
  goodput() {
    const traces = RUNS.flatMap((run) => run.series.filter(({ metric }) => metric === "goodput").map(({ values }) => ({
      name: run.name, x: run.times, y: values, mode: "lines",
      line: {
        color: colourOf(run.variant), width: run === this.run ? 2.5 : 1.2,
        dash: isComparison() && !isComplete(DATA.variants[run.variant]) ? "dot" : "solid",
      },
    })));
    const range = [this.run.from_us, most(RUNS.map((run) => run.times.at(-1)))];
    if (!traces.length) return;
    this.add("bandwidth delivered by all NICs", traces, () => ({
      xaxis: timeAxis(range), yaxis: axis("Gb/s of payload", { rangemode: "tozero" }), showlegend: RUNS.length > 1,
    }));
  }

  /** A row for each series: as lines, values that jump between a few levels would hide each other. */
  bands(title, rows, nameOf, style) {
    const names = rows.map(nameOf), places = rows.map((_, place) => place);
    const trace = {
      type: "heatmap", x: [this.run.from_us, ...this.run.times], y: names.map((name) => markup([name])),
      z: rows.map((each) => each.values), hoverongaps: false, ...style,
    };
    this.add(title, [trace], (width) => {
      const labels = names.map((name) => wrap(name, 0.42 * width));
      const rowHeight = LINE_HEIGHT * most(labels.map((lines) => lines.length));
      return {
        height: Math.max(PLOT_HEIGHT, 70 + rowHeight * rows.length), showlegend: false,
        yaxis: axis("", { type: "category", tickvals: places, ticktext: labels.map(markup), autorange: "reversed", showgrid: false }),
      };
    });
  }

  pauses(series) {
    const [chosen, which] = highest(series, MOST_BANDS);
    const onset = (each) => each.values.findIndex(Boolean);
    const nameOf = ({ lane, queue }) => `${pauseName(lane)} q${queue}`;
    this.bands(`pauses, in the order they began${which}`, chosen.sort((a, b) => onset(a) - onset(b)), nameOf, {
      zmin: 0, zmax: 1, colorscale: RAMP.map((colour, shade) => [shade / (RAMP.length - 1), colour]),
      colorbar: { thickness: 12, tickformat: ".0%" }, hovertemplate: "%{y}: %{z:.0%} of the time<extra></extra>",
    });
  }

  qualities(series) {
    const [chosen, which] = highest(series, MOST_BANDS, -1);
    const shades = [9, 7, 6, 5, 3, 2, 1, 0].map((shade) => RAMP[shade]);
    const rows = series.filter((each) => chosen.includes(each));
    this.bands(`quality bands (7 is best)${which}`, rows, (each) => laneName(each.lane), {
      zmin: -0.5, zmax: 7.5, colorscale: shades.flatMap((colour, band) => [[band / 8, colour], [(band + 1) / 8, colour]]),
      colorbar: { thickness: 12, dtick: 1 }, hovertemplate: "%{y}: band %{z}<extra></extra>",
    });
  }

  draw() {
    const { parent, run, picked } = this;
    clearCharts(parent);
    if (!run.times.length) return parent.append(aside("This run has no samples. Set measure.every to a period, such as 10us."));
    const wanted = run.series.filter(({ node, lane }) =>
      !picked || (picked.peer ? lane?.link === picked.link : node === picked || lane?.peer === picked));
    const used = (name) => wanted.filter(({ metric, values }) => metric === name && values.some(Boolean));
    if (!picked) this.goodput();
    const queueName = ({ lane, queue }) => laneName(lane) + (queue ? ` q${queue}` : "");
    for (const kind of LINE_CHARTS) {
      if (used(kind.metric).length) this.lines(used(kind.metric), kind, queueName);
    }
    if (used("paused").length) this.pauses(used("paused"));
    const qualities = wanted.filter(({ metric }) => metric === "quality");
    if (qualities.length) this.qualities(qualities);
    for (const unit of ["packets", "bytes"]) {
      const cells = wanted.filter(({ lane, metric }) => !lane && metric.endsWith(`.${unit}`));
      const nameOf = ({ node, metric }) => `${node} ${metric.slice(0, -unit.length - 1)}`;
      const sampled = cells.filter(({ values }) => values.slice(0, -1).some(Boolean)); // not only read at the end
      if (sampled.length) this.lines(sampled, { title: `P4 counters, ${unit}`, unit, format: "~s" }, nameOf);
    }
    if (!parent.children.length) parent.append(aside("Nothing was sent here."));
  }
}

function drawEvents(parent, run) {
  if (!run.events.length) return parent.replaceChildren(aside("None in this run."));
  const rows = run.events.map(([time, ...words]) =>
    element("tr", {}, [time.toLocaleString("en-US"), ...words].map((text) => element("td", {}, text))));
  const filter = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the events" });
  filter.oninput = () => rows.forEach((row, place) => {
    row.hidden = !run.events[place].join(" ").toLowerCase().includes(filter.value.toLowerCase());
  });
  const count = run.event_count > rows.length
    ? `${number(rows.length)} of ${number(run.event_count)}, the rarer kinds first; events.csv has them all`
    : `${number(rows.length)} in all`;
  parent.replaceChildren(element("div", { className: "controls" }, filter, aside(`${runLabel(run)}: ${count}`)),
    table(["time (µs)", "node", "event", "detail"], rows));
}

/** A button that opens the charts of a lane or a node, if the page has them. */
const chartsButton = (run, picked, text) => (isShown("time") ? linkButton(text, () => openCharts(run, picked)) : null);

/** Returns a function that takes the reader to the charts of a run's node or lane. */
function showSeries() {
  const charts = element("div", { className: "grid" }), events = element("div"), status = aside("");
  let shown, lanes, origin;
  const which = chooser("run", "Run", RUNS.map(runLabel), (place) => show(RUNS[place], sameIn(RUNS[place], shown.picked)));
  const nodes = chooser("node", "Node", [], (place) => show(shown.run, shown.run.nodes[place - 1]));
  const links = chooser("link", "Link to", [], (place) => show(shown.run, lanes[place - 1] ?? lanes[0].node));
  const back = linkButton("Back", () => origin.focus(), { hidden: true });
  const sameIn = (run, picked) => (picked?.peer ? run.lane(picked.node, picked.port) : run.nodes.find((name) => name === picked));

  function show(run, picked) {
    const node = picked?.node ?? picked;
    if (run !== shown?.run) {
      nodes.control.replaceChildren(...options(["all", ...run.nodes]));
      drawEvents(events, run);
    }
    shown = { run, picked };
    lanes = run.lanes.filter((lane) => lane.node === node);
    links.control.replaceChildren(...options(["all", ...lanes.map((lane) => `${lane.peer} (port ${lane.port})`)]));
    links.control.disabled = !lanes.length;
    which.control.selectedIndex = RUNS.indexOf(run);
    nodes.control.selectedIndex = run.nodes.indexOf(node) + 1;
    links.control.selectedIndex = lanes.indexOf(picked) + 1;
    status.textContent = [
      run.merged > 1 ? `Each point stands for ${run.merged} samples: the mean rate and pause, and the peak of the rest.` : "",
      timeLayout(run).shapes.length ? "Dotted upright lines are events." : "",
      run.times.length && !isTouched() ? "Drag to zoom; double-click to go back." : "",
    ].join(" ");
    new TimeCharts(charts, run, picked).draw();
  }
  section("series", "Over time",
    element("div", { className: "controls" }, RUNS.length > 1 ? which : null, nodes, links, back, status), charts);
  section("events", "Events", events);
  show(RUNS[0]);
  return (run, picked) => {
    [origin, back.hidden] = [document.activeElement, false];
    show(run, picked);
    goTo("series");
  };
}
