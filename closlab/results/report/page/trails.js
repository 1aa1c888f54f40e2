// A trail of pauses, from the full link to a victim's sender: as numbered steps, and as marks on the fabric.

const VICTIM = "#7b2fbe", VICTIM_PATH = "#dcc3f3";

const flowName = (flow) => `${flow.src} → ${flow.dst}`;

/** A trail's root, if it has one, and its pauses, each with its lane. */
const stepsOf = (run, trail) => (trail ? [trail.root, ...trail.steps] : [])
  .filter(Boolean).map((step) => ({ ...step, isRoot: step === trail.root, lane: run.lane(step.node, step.port) }));

function trailName(run, trail) {
  if (trail.victim) return `the victim ${flowName(trail.victim)}`;
  const [{ lane, isRoot }] = stepsOf(run, trail);
  return trail.is_circle ? `the circle through ${lane.node}` : `the pauses from ${isRoot ? laneName(lane) : lane.peer}`;
}

function stepText(run, { lane, isRoot, queue, by_us, paused_us, peak_bytes }) {
  const when = run.times.length && by_us != null ? `By ${number(by_us)} µs, ` : "";
  if (!isRoot) return `${when}${pauseName(lane)} in queue ${queue}, for ${number(paused_us)} µs in all.`;
  return `${when}${laneName(lane)} ${by_us == null ? "backs up" : "is full"}. Its queue reaches ${bytes(peak_bytes)}.`;
}

function fateOf(flow) {
  if (!flow.finished) return "did not finish";
  if (!flow.slowdown) return "finished";
  return `took ${flow.slowdown.toFixed(flow.slowdown < 10 ? 2 : 0)} times as long as it would alone`;
}

function victimText(run, trail) {
  if (trail?.victim) {
    const { victim, root } = trail;
    return `The victim ${flowName(victim)}, of the workload ${victim.group}, doesn't cross `
      + `${laneName(run.lane(root.node, root.port))}. It waited at step ${trail.steps.length + 1}`
      + (victim.finished && !victim.slowdown ? "." : `, and ${fateOf(victim)}.`);
  }
  const flow = run.elsewhere;
  if (!flow) return "No victim of these pauses was found.";
  return `${flowName(flow)} is a victim in ${DATA.variants[flow.variant].name}. Here it ${fateOf(flow)}.`
    + (trail && !flow.is_held ? " These pauses leave its queue running." : "");
}

/** The words under a fabric. `goToTime` moves the slider. */
function trailText(run, trail, goToTime) {
  const steps = stepsOf(run, trail).map((step) => element("li", { className: step.isRoot ? "root" : "" }, stepText(run, step), " ",
    run.times.length && step.by_us != null ? linkButton("go there", () => goToTime(step.by_us)) : null, " ",
    chartsButton(run, step.lane, "charts")));
  const start = !trail ? "Nothing was paused." : trail.is_circle ? "These queues pause each other in a circle."
    : trail.root ? null : "No port's queue was long at the switch where these pauses began.";
  const isDoubtful = (trail?.victim ?? run.elsewhere)?.route.some((hop) => hop.length > 1);
  return [
    start && element("p", {}, start),
    steps.length ? element("ol", {}, steps) : null,
    trail?.is_circle && !run.elsewhere ? null : element("p", { className: trail?.victim || run.elsewhere ? "victim" : "" },
      victimText(run, trail), isDoubtful ? " Where its path is dashed, it took one or more of the links shown." : null),
  ].filter(Boolean);
}

/** Draws a flow's path under the lanes, and returns the marks of its two ends. */
function drawRoute(graph, run, flow, role) {
  graph.under.replaceChildren(...(flow?.route ?? []).flatMap((hop) => hop.map(([node, port]) => {
    const lane = run.lane(node, port), ends = [lane.node, lane.peer].map((name) => graph.nodes.get(name));
    return shape("path", {
      d: polyline(...ends.map(({ x, y }) => [x, y])), stroke: VICTIM_PATH, "stroke-width": hop.length > 1 ? 7 : 15,
      "stroke-dasharray": hop.length > 1 ? "10 5" : "none", "data-lane": laneName(lane),
    });
  })));
  if (!flow) return [];
  let taken = null; // the sender's label, which the receiver's must not cover
  return [[flow.src, "sender"], [flow.dst, "receiver"]].flatMap(([name, end]) => {
    const { x, y, lines, size } = graph.nodes.get(name);
    const words = `${lines.length ? "" : `${name}: `}${role}${end}`, half = textWidth(words, 11) / 2 + 4;
    const middle = clamp(x, half, graph.width - half);
    let top = y + 23 + lines.length * (size + 1);
    if (taken && Math.abs(taken.middle - middle) < taken.half + half && Math.abs(taken.top - top) < 13) top = taken.top + 13;
    taken = { middle, half, top };
    return [
      shape("circle", { cx: x, cy: y, r: 9, fill: "none", stroke: VICTIM, "stroke-width": 2.5 }),
      label(middle, top, words, { class: end, "font-size": 11, fill: VICTIM, stroke: "#fff", "stroke-width": 3, "paint-order": "stroke" }),
    ];
  });
}

/** Marks a trail on a fabric. A step's number is filled while it holds. Returns the keys that the legend needs. */
function drawTrail(graph, run, trail, frame) {
  const flow = trail?.victim ?? run.elsewhere;
  const marks = stepsOf(run, trail).flatMap(({ lane, isRoot }, place) => {
    const segment = graph.segments.get(lane), colour = isRoot ? ALARM : PAUSE;
    const holds = run.value(lane, isRoot ? "depth" : "paused", frame) > 0;
    const [x, y] = segment.point(0.55, isRoot ? 0 : 7);
    const arrow = { d: segment.pauseArrow + segment.bars, stroke: PAUSE, fill: "none", "stroke-width": 2.2 };
    return [
      ...(holds && !isRoot ? [shape("path", arrow)] : []),
      shape("circle", { class: holds ? "holds" : "idle", cx: x, cy: y, r: 8, fill: holds ? colour : "#fff", stroke: colour }),
      label(x, y + 4, place + 1, { "font-size": 11, "font-weight": 600, fill: holds ? "#fff" : colour }),
    ];
  });
  const role = trail?.victim ? "victim's " : "";
  graph.over.replaceChildren(...drawRoute(graph, run, flow, role), ...marks);
  return [
    run.wasPaused && ["a pause, pointing at the end that it stops", "M1 1v10M4 1v10M21 6H7M12 3L7 6L12 9", { stroke: PAUSE, width: 1.6 }],
    flow && [trail?.victim ? "the victim's path" : `the path of ${flowName(flow)}`, "M0 6h20", { stroke: VICTIM_PATH, width: 10 }],
  ];
}
