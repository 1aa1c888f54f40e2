// Each variant's fabric, under one time slider and one scale of colours.

const PLAY_MS = 8000;

/** What the lanes can be coloured by. `level` maps a value and the link's Gb/s to 0 to 1. */
function colourings() {
  const lanes = RUNS.flatMap((run) => run.lanes);
  const deepest = most(lanes.map((lane) => lane.peak)) || 1;
  const all = [
    { name: "load", metric: "rate", top: "100%", level: (gbps, linkGbps) => gbps / linkGbps },
    { name: "queue", metric: "depth", top: bytes(deepest), level: (depth) => depth / deepest },
    { name: "pause", metric: "paused", top: "100%", level: (share) => share },
    { name: "quality", metric: "quality", bottom: "7", top: "0 (worst)", level: (band) => 1 - band / 7 },
  ];
  return lanes.some((lane) => lane.quality.length) ? all : all.slice(0, -1);
}

/** The slider's stops: the ends of the shortest run's frames, then those of the longer ones. */
function sliderTimes() {
  const sampled = RUNS.filter((run) => run.times.length).sort((a, b) => a.times.at(-1) - b.times.at(-1));
  return sampled.reduce((times, run) => [...times, ...run.times.filter((time) => time > (times.at(-1) ?? 0))], []);
}

/** Returns the time at which the chosen metric is at its highest over the fabrics. */
function busiest(times, { metric, level }) {
  const sums = RUNS.map((run) => run.times.map((_, frame) =>
    run.lanes.reduce((sum, lane) => sum + level(run.value(lane, metric, frame) ?? 0, lane.gbps), 0)));
  const totals = times.map((time) => RUNS.reduce((sum, run, place) => sum + (sums[place][run.frameAt(time)] ?? 0), 0));
  return times[totals.indexOf(most(totals))];
}

/** One run's fabric, with its trail of pauses. `controls` has the `colouring` and the `timeUs`, which is null for the whole run. */
class FabricView {
  constructor(run, controls) {
    Object.assign(this, { run, controls, trail: run.trails[0], holder: element("div"), words: element("div") });
    const caption = isComparison() ? runLabel(run) : "fabric";
    this.figure = figure(caption, this.holder, () => new XMLSerializer().serializeToString(this.graph.svg), () =>
      [isComparison() && caption, `fabric by ${controls.colouring.name}`, controls.timeUs == null ? "whole run" : `at ${Number(controls.timeUs.toFixed(1))} µs`]);
    this.choice = run.trails.length > 1
      ? chooser(`trail${run.variant}`, "Follow", run.trails.map((trail) => trailName(run, trail)), (place) => this.follow(place)) : null;
    if (this.trail || run.elsewhere) {
      this.words.append(...trailText(run, this.trail, controls.goToTime));
      this.figure.append(element("div", { className: "steps" }, this.choice, this.words));
    }
  }

  /** Turns to another of the run's trails, at the time when it is plainest. */
  follow(place) {
    this.trail = this.run.trails[place];
    if (this.choice) this.choice.control.selectedIndex = place;
    this.words.replaceChildren(...trailText(this.run, this.trail, this.controls.goToTime));
    this.controls.goToTime(this.trail.at_us);
  }

  /** Draws the fabric for the width that it has now. */
  build() {
    this.graph = new Graph(this.run, this.holder.clientWidth || 560);
    listenTo(this.graph, (lane) => this.describe(lane), (picked) => openCharts?.(this.run, picked));
    this.holder.replaceChildren(this.graph.svg);
    this.paint();
  }

  get moment() {
    const { run, controls: { timeUs } } = this, frame = timeUs == null ? WHOLE : run.frameAt(timeUs);
    const hasEnded = frame == null && timeUs > run.end_us;
    const clock = frame === WHOLE ? "whole run" : hasEnded ? `ended at ${number(run.end_us)} µs` : `${number(timeUs)} µs`;
    return { frame, clock, changed: run.changedAt(timeUs ?? Infinity) };
  }

  describe(lane) {
    const { frame, clock, changed } = this.moment, change = changed.get(lane.link);
    const value = (metric) => this.run.value(lane, metric, frame);
    return [
      `${lane.node} → ${lane.peer} (port ${lane.port})${change?.up === false ? ", down" : ""}`,
      clock,
      `${number(value("rate"))} of ${number(change?.gbps ?? lane.gbps)} Gb/s`,
      `${frame === WHOLE ? "peak queue" : "queue"} ${bytes(value("depth"))}`,
      ...(value("paused") ? [`${pauseName(lane)} ${percent(value("paused"))} of the time`] : []),
      ...(lane.quality.length ? [`quality band ${number(value("quality"))}`] : []),
      `drops in all: ${number(lane.drops)}`,
    ].join("\n");
  }

  paint() {
    const { run, controls: { colouring }, moment: { frame, clock, changed } } = this;
    const stateOf = (lane) => {
      const value = run.value(lane, colouring.metric, frame), change = changed.get(lane.link);
      const gbps = (frame === WHOLE ? null : change?.gbps) ?? lane.gbps;
      const level = value == null ? null : colouring.level(value, gbps);
      return { level, down: change?.up === false, paused: run.value(lane, "paused", frame) > 0 };
    };
    this.graph.paint(stateOf, colouring, clock, drawTrail(this.graph, run, this.trail, frame));
  }
}

/** Returns a function that takes the reader to a run's trail of pauses: the one from a given lane, if there is one. */
function showFabric() {
  const choices = colourings(), times = sliderTimes();
  const slider = element("input", { id: "time", type: "range", ariaLabel: "Time", max: Math.max(times.length - 1, 0) });
  const whole = element("input", { id: "whole", type: "checkbox", checked: !times.length });
  const play = element("button", { id: "play" }, "Play");
  const shown = element("output");
  slider.disabled = play.disabled = whole.disabled = !times.length;
  const controls = { colouring: choices[RUNS.some((run) => run.wasPaused) ? 1 : 0], timeUs: null, goToTime };
  const views = RUNS.map((run) => new FabricView(run, controls));
  let timer = null;

  function paint() {
    controls.timeUs = whole.checked ? null : times[slider.value];
    slider.ariaValueText = shown.value = whole.checked ? "whole run" : `${number(controls.timeUs)} µs`;
    views.forEach((view) => view.paint());
    refreshTip();
  }
  function stop() {
    clearInterval(timer);
    [timer, play.textContent] = [null, "Play"];
  }
  function goToTime(timeUs) {
    stop();
    [slider.value, whole.checked] = [Math.max(times.findLastIndex((time) => time <= timeUs), 0), !times.length];
    paint();
  }
  function advance() {
    slider.valueAsNumber += 1;
    if (slider.value === slider.max) stop();
    paint();
  }
  play.onclick = () => {
    if (timer) return stop();
    [slider.value, whole.checked, play.textContent] = [0, false, "Stop"];
    timer = setInterval(advance, Math.min(PLAY_MS / times.length, 300));
    paint();
  };
  slider.oninput = () => { stop(); whole.checked = false; paint(); };
  whole.onchange = () => { stop(); paint(); };
  const recolour = (place) => { controls.colouring = choices[place]; paint(); };

  const wide = RUNS.length === 1 || RUNS.some((run) => run.hosts.length > 32);
  section("fabric", "Fabric",
    element("div", { className: "controls" },
      chooser("colour", "Colour by", choices.map(({ name }) => name), recolour, choices.indexOf(controls.colouring)),
      element("label", {}, whole, "whole run"), element("div", { className: "player" }, play, slider, shown)),
    element("div", { className: wide ? "grid wide" : "grid" }, views.map((view) => view.figure)),
    aside("A link has a lane for each direction, coloured by the port that sends into it. Point at a lane for its figures"
      + (isShown("time") ? ", and click a lane or a node for its charts. The arrow keys and Enter do the same." : ".")));
  for (const view of views) {
    view.build();
    whenResized(view.holder, () => view.build());
  }
  const trails = RUNS.flatMap((run) => run.trails);
  goToTime((trails.find((trail) => trail.victim) ?? trails[0])?.at_us ?? busiest(times, controls.colouring));
  return (run, lane) => {
    const view = views[RUNS.indexOf(run)];
    view.follow(Math.max(run.trails.findIndex(({ root }) => root && run.lane(root.node, root.port) === lane), 0));
    view.figure.scrollIntoView();
    view.graph.svg.focus({ preventScroll: true });
  };
}
