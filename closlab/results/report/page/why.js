// What `closlab explain` says of each run: the causes of its time, each linked to the charts that show it.

const FIRST_CAUSES = 3; // of each variant in a comparison

/** The buttons that lead from a cause to its evidence. */
function evidence(run, { nodes = [], ports = [], kind }) {
  if (!run) return [];
  const lane = ports.map(([node, port]) => run.lane(node, port)).find(Boolean)
    ?? run.lanes.find(({ node, peer }) => nodes.length === 2 && node === nodes[0] && peer === nodes[1]);
  const node = nodes.find((name) => run.nodes.includes(name));
  const trail = ["pauses", "deadlock"].includes(kind) && isShown("fabric") && run.trails[0];
  return [
    lane ? chartsButton(run, lane, `charts of ${linkName(lane)}`) : node && chartsButton(run, node, `charts of ${node}`),
    trail ? linkButton("follow the pauses", () => openFabric(run, lane)) : null,
  ].flatMap((button) => (button ? [" ", button] : []));
}

function causeList(run, causes, className) {
  return element("ul", { className: `causes ${className}` }, causes.map((cause) => {
    const share = element("span", { className: "share" }, cause.share < 0.005 ? "<1%" : percent(cause.share));
    share.style.setProperty("--share", percent(cause.share));
    return element("li", {}, cause.time_us == null ? element("span", { className: "outcome" }, "failure") : share, element("span", {}, cause.text, evidence(run, cause)));
  }));
}

const folded = (summary, ...children) => element("details", {}, element("summary", {}, summary), ...children);

function answerOf(run, { headline, causes, rest = [], notes = [] }, first = Infinity) {
  const remaining = [rest.length && causes.length ? aside("What would remain:") : null, causeList(run, rest, "rest")];
  const more = causes.slice(first), isFolded = first < Infinity && more.length + rest.length > 0;
  return [
    element("p", { className: "headline" }, headline),
    causeList(run, causes.slice(0, first), "culprits"),
    notes.map((note) => element("p", {}, note)),
    isFolded ? folded(causes.length ? "The rest of the time" : "Its time", causeList(run, more, "culprits"), remaining) : remaining,
  ];
}

function showWhy() {
  const cards = DATA.explanations.map(({ variant, seed, answer }) => {
    const run = RUNS.find((each) => each.variant === variant), others = answer.others ?? [];
    return element("article", {},
      isComparison() ? element("h3", {}, `${variantLabel(DATA.variants[variant])}, seed ${seed}`) : null,
      answerOf(run, answer, isComparison() ? FIRST_CAUSES : Infinity),
      others.length ? folded(others.length > 1 ? "The other workloads" : `The workload ${others[0].workload}`,
        others.map((other) => answerOf(run, other))) : null);
  });
  section("why", "Where the time went", element("div", { className: isComparison() ? "grid" : "grid wide" }, cards),
    DATA.explanations.some(({ answer }) => answer.causes.length)
      ? aside("A cause's share is the part of the time that removing it would win.") : null);
}
