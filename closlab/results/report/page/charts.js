// Plotly's charts, laid out for the width that they have.

const PLOT_HEIGHT = 290;
const LINE_HEIGHT = 16;

const axis = (title, more = {}) => ({
  title: { text: title, standoff: 8 }, gridcolor: "#e8ecf0", zerolinecolor: "#c3cbd4", automargin: true, ...more,
});

let drawing = Promise.resolve();

/** Charts are drawn one at a time, so that the page answers meanwhile. */
function drawLater(draw) {
  drawing = drawing.then(() => new Promise((resolve) => setTimeout(resolve))).then(draw).catch(reportError);
}

/** The height of a legend below the plot, where long names take no width from it. `names` are in lines. */
function legendHeight(names, width) {
  const widths = names.map((lines) => 45 + most(lines.map((line) => textWidth(line))));
  const isOneRow = widths.reduce((a, b) => a + b, 0) < width;
  const columns = isOneRow ? names.length : Math.max(Math.floor(width / most(widths)), 1);
  let height = 10;
  for (let first = 0; first < names.length; first += columns) {
    height += 4 + LINE_HEIGHT * most(names.slice(first, first + columns).map((lines) => lines.length));
  }
  return height;
}

function drawChart(plot, traces, layoutFor) {
  const width = plot.clientWidth || 560, layout = { showlegend: true, height: PLOT_HEIGHT, ...layoutFor(width) };
  const linesOf = (trace) => wrap(trace.name ?? "", width - 130);
  const listed = traces.filter((trace) => layout.showlegend && trace.showlegend !== false);
  const height = layout.height + (listed.length && legendHeight(listed.map(linesOf), width - 80));
  plot.style.height = `${height}px`;
  return Plotly.react(plot, traces.map((trace) => ({ ...trace, name: markup(linesOf(trace)) })), {
    font: { family: FONT, size: 12, color: INK }, margin: { l: 56, r: 16, t: 12, b: 44 },
    hovermode: "closest", hoverlabel: { namelength: -1 },
    dragmode: isTouched() ? false : "zoom", // a finger that is dragged over a chart must scroll the page
    legend: { orientation: "h", traceorder: "normal", yref: "container", y: 0, yanchor: "bottom", maxheight: height },
    ...layout, width, height,
  }, { displayModeBar: false });
}

/** Adds a chart. `layoutFor` gets its width, and `about` has phrases that a saved copy needs beside the title. */
function chart(parent, title, traces, layoutFor, about = []) {
  const plot = element("div", { className: "chart", style: `height: ${PLOT_HEIGHT}px` });
  parent.append(figure(title, plot, async () => {
    await drawing;
    const url = await Plotly.toImage(plot, { format: "svg", width: plot.layout.width, height: plot.layout.height });
    return decodeURIComponent(url.slice(url.indexOf(",") + 1));
  }, () => [...about, title]));
  const draw = () => plot.isConnected && drawChart(plot, traces, layoutFor);
  drawLater(() => {
    whenResized(plot, () => drawLater(draw));
    return draw();
  });
}

function clearCharts(parent) {
  parent.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
  parent.replaceChildren();
}
