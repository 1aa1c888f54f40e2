// A fabric as SVG. Lanes of one shade share a path, so a frame of 4,096 lanes changes only a dozen elements.

const RAMP = ["#d5dbe2", "#ffe9a0", "#fed976", "#febf5a", "#fea044", "#fc7c37", "#f44f2a", "#dc1e1e", "#b60026", "#740020"];
const STYLES = [
  { name: "unknown", stroke: "#aab4bf", dash: "1 4" },
  ...RAMP.map((stroke, shade) => ({ name: `shade${shade}`, stroke, shade })),
  { name: "down", stroke: INK, dash: "6 5" },
];
const PAUSE = "#0b4fd6";

const label = (x, y, text, more = {}) => shape("text", { x, y, "text-anchor": "middle", ...more }, text);

/** A fabric at its true size in pixels, so that its text is as legible on a phone as on a desk. */
class Graph {
  constructor(run, width) {
    this.width = width;
    this.marked = run.links.length <= MOST_MARKED_LINKS;
    const height = width > 700 ? 420 : 240 + 30 * Math.min(run.switches.length / 4, 3);
    this.nodes = placeNodes(run, width, height);
    this.segments = placeLanes(run, this.nodes, this.marked ? 3 : 0.5);
    this.strokes = [...this.segments.values()].map((segment) => segment.line + (this.marked ? segment.barb : ""));
    const hostLines = most([...this.nodes.values()].map(({ isHost, lines }) => (isHost ? lines.length : 0)));
    this.bottom = height + 10 * Math.max(hostLines - 1, 0) + (run.hasVictim ? 28 : 0);
    const base = this.marked ? 1.5 : 0.25;
    this.paths = STYLES.map(({ name, stroke, dash, shade }) => shape("path", {
      class: name, stroke, fill: "none", "stroke-dasharray": dash ?? "none",
      "stroke-width": base + (shade ?? 0) * (this.marked ? 0.28 : 0.22),
    }));
    this.bars = shape("path", { class: "pauses", stroke: PAUSE, "stroke-width": 2.4 });
    this.arrows = shape("path", { class: "pausing", stroke: PAUSE, fill: "none", "stroke-width": 1.6 });
    this.cursor = shape("path", { stroke: INK, "stroke-width": 9, "stroke-opacity": 0.35 });
    [this.under, this.over] = [shape("g", { class: "route" }), shape("g", { class: "trail" })];
    this.legend = shape("g", { transform: `translate(8 ${this.bottom + 4})`, "font-size": 11 });
    this.svg = shape("svg", { class: "graph", width, "font-family": FONT, fill: INK },
      shape("rect", { width: "100%", height: "100%", fill: "#fff" }), this.under, shape("g", {}, this.cursor), ...this.paths,
      this.bars, this.arrows, ...this.nodeShapes(), this.over, this.legend);
  }

  nodeShapes() {
    return [...this.nodes.values()].flatMap(({ isHost, room, x, y, lines, size, halfWidth, halfHeight }) => {
      const text = (top, fill) => lines.map((line, row) => label(x, top + row * (size + 1), line, { "font-size": size, fill }));
      if (isHost) return room < 3 ? [] : [shape("circle", { cx: x, cy: y, r: halfWidth }), ...text(y + 21, INK)];
      const box = { x: x - halfWidth, y: y - halfHeight, width: Math.max(2 * halfWidth, 0.5), height: 2 * halfHeight, rx: 4 };
      return [shape("rect", box), ...text(y + size / 3 - (lines.length - 1) * (size + 1) / 2, "#fff")];
    });
  }

  /** The name of the node at a point of the window, or else the nearest lane within `reach`; a hot one wins a close call. */
  at(clientX, clientY, reach) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    for (const node of this.nodes.values()) {
      const isNear = Math.abs(node.x - x) < Math.min(node.room / 2, node.halfWidth + 2);
      if (isNear && Math.abs(node.y - y) < Math.max(node.halfHeight, 8)) return node.name;
    }
    let best = null, least = reach;
    [...this.segments.values()].forEach((segment, place) => {
      const distance = segment.distance(x, y) - (this.marked ? 0 : 0.2 * this.styles[place]);
      if (distance < least) [best, least] = [segment.lane, distance];
    });
    return best;
  }

  /** Marks the lane that the keyboard is at, and returns its middle as a point of the window. */
  mark(lane) {
    const segment = this.segments.get(lane);
    this.cursor.setAttribute("d", segment?.line ?? "");
    return segment && new DOMPoint(...segment.point(0.5)).matrixTransform(this.svg.getScreenCTM());
  }

  /** `stateOf` gives a lane's `level` (0 to 1, or null), and whether it is `down` or `paused`. `keys` add to the legend. */
  paint(stateOf, scale, clock, keys) {
    const parts = STYLES.map(() => []), stopped = [];
    this.styles = [...this.segments.values()].map((segment, place) => {
      const { level, down, paused } = stateOf(segment.lane);
      const shade = Math.round(Math.min(level, 1) * (RAMP.length - 1));
      const style = down ? STYLES.length - 1 : level == null ? 0 : 1 + shade;
      parts[style].push(this.strokes[place]);
      if (paused && this.marked) stopped.push(segment);
      return style;
    });
    this.paths.forEach((path, style) => path.setAttribute("d", parts[style].join("")));
    this.bars.setAttribute("d", stopped.map((segment) => segment.bars).join(""));
    this.arrows.setAttribute("d", stopped.map((segment) => segment.pauseArrow).join(""));
    this.drawLegend(scale, clock, [
      ...keys,
      parts[0].length && ["no figure", "M0 6h16", STYLES[0]],
      parts.at(-1).length && ["down", "M0 6h16", STYLES.at(-1)],
    ].filter(Boolean));
  }

  /** The scale and the clock take the first line, and the keys as many more as they need. */
  drawLegend({ name, bottom = "0", top }, clock, keys) {
    const text = (x, y, words, more) => label(x, y + 10, words, { "text-anchor": "start", ...more });
    const left = textWidth(`${name} ${bottom} `, 11);
    let x = 0, y = 18;
    this.legend.replaceChildren(
      text(0, 0, `${name} ${bottom}`),
      ...RAMP.map((fill, shade) => shape("rect", { x: left + 9 * shade, y: 1, width: 9, height: 10, fill })),
      text(left + 94, 0, top),
      text(this.width - 16, 0, clock, { class: "clock", "text-anchor": "end" }),
      ...keys.flatMap(([words, d, { stroke, dash, width = 2 }]) => {
        const needs = 38 + textWidth(words, 11);
        if (x && x + needs > this.width) [x, y] = [0, y + 16];
        const key = { d, stroke, fill: "none", "stroke-width": width, "stroke-dasharray": dash ?? "none" };
        x += needs;
        return [shape("path", { ...key, transform: `translate(${x - needs} ${y})` }), text(x - needs + 24, y, words)];
      }));
    // It never shrinks, or the page would jump while the slider plays.
    this.height = Math.max(this.height ?? 0, this.bottom + (keys.length ? y + 22 : 22));
    this.svg.setAttribute("height", this.height);
    this.svg.setAttribute("viewBox", `0 0 ${this.width} ${this.height}`);
  }
}
