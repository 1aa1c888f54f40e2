// One run's ports and samples, ready to be asked about any moment. A figure that wasn't measured is null.

const WHOLE = -1; // in place of a frame: the whole window

class Run {
  constructor(detail) {
    Object.assign(this, detail);
    this.name = variantLabel(DATA.variants[detail.variant]);
    this.nodes = [...detail.switches.map(([name]) => name), ...detail.hosts];
    this.lanes = []; // a link has two: what each of its ends sends
    this.byPort = new Map();
    const joined = new Set();
    detail.links.forEach(([a, aPort, b, bPort, gbps], link) => {
      const parallel = joined.size === joined.add(JSON.stringify([a, b].sort())).size;
      for (const [node, port, peer] of [[a, aPort, b], [b, bPort, a]]) {
        this.lanes.push({ node, port, peer, link, gbps, parallel, depth: [], rate: [], paused: [], quality: [] });
        this.byPort.set(`${port} ${node}`, this.lanes.at(-1));
      }
    });
    for (const [node, port, sent, packets, peak, pausedUs, drops] of detail.ports) {
      Object.assign(this.lane(node, port), { sent, packets, peak, pausedUs, drops });
    }
    this.series = detail.series.map(([node, port, queue, metric, text]) => {
      const lane = this.lane(node, port);
      const absent = metric === "quality" ? null : 0; // a queue or counter has no rows until it is used
      const values = text.split(",").map((value) => (value ? Number(value) : absent));
      const series = { node, lane, queue, metric, values };
      lane?.[metric]?.push(series);
      return series;
    });
    this.wasPaused = this.lanes.some((lane) => lane.pausedUs);
    this.hasVictim = Boolean(this.trails[0]?.victim ?? this.elsewhere);
  }

  lane(node, port) {
    return this.byPort.get(`${port} ${node}`);
  }

  /** The frame whose interval holds this time; null outside the samples. */
  frameAt(timeUs) {
    const frame = this.times.findIndex((end) => end >= timeUs);
    return frame < 0 || timeUs <= this.from_us ? null : frame;
  }

  /** The links that differ from how they were built, by their places. */
  changedAt(timeUs) {
    const links = this.changes.findLast((change) => change.time_us < timeUs)?.links ?? [];
    return new Map(links.map(([link, gbps, up]) => [link, { gbps, up }]));
  }

  /** A lane's Gb/s, queued bytes, share of time paused, or quality band. */
  value(lane, metric, frame) {
    if (frame == null || lane.sent == null) return null;
    const spanUs = this.end_us - this.from_us;
    if (metric === "quality") {
      const bands = lane.quality[0]?.values;
      return !bands ? null : frame === WHOLE ? Math.min(...bands.filter((band) => band != null)) : bands[frame];
    }
    if ((metric === "depth" && lane.peak == null) || (metric === "paused" && lane.pausedUs == null)) return null;
    if (frame === WHOLE) {
      if (metric === "depth") return lane.peak;
      const total = metric === "rate" ? lane.sent * 0.008 : lane.pausedUs;
      return spanUs > 0 ? total / spanUs : null;
    }
    const join = metric === "paused" ? Math.max : (a, b) => a + b;
    return lane[metric].reduce((total, series) => join(total, series.values[frame]), 0);
  }
}

const RUNS = DATA.runs.map((detail) => new Run(detail));
const endName = (lane) => `${lane.node}${lane.parallel ? `:${lane.port}` : ""}`;
const laneName = (lane) => `${endName(lane)} → ${lane.peer}`;
const linkName = (lane) => `${endName(lane)} – ${lane.peer}`;
const pauseName = (lane) => `${lane.peer} pauses ${endName(lane)}`;
const runLabel = (run) => (isComparison() ? `${run.name}, seed ${run.seed}` : DATA.title);
