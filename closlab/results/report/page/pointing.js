// Choosing a lane or a node of a fabric with a mouse, a finger or the keyboard, and the tip that describes it.

const MOUSE_REACH = 8, FINGER_REACH = 24;

let tip = null; // a point of the window, and a function that gives the text

function showTip(x, y, text) {
  tip = { x, y, text };
  refreshTip();
}

function hideTip() {
  tip = null;
  refreshTip();
}

/** Writes the tip again. Its figures change with the time, though the pointer hasn't moved. */
function refreshTip() {
  document.getElementById("tip")?.remove();
  const text = tip?.text();
  if (!text) return;
  const box = element("div", { id: "tip", role: "status" }, text);
  document.body.append(box);
  box.style.left = `${clamp(tip.x + 14, 0, innerWidth - box.offsetWidth - 20)}px`;
  box.style.top = `${clamp(tip.y + 14, 0, innerHeight - box.offsetHeight)}px`;
}

addEventListener("scroll", () => document.activeElement.matches("svg.graph:focus-visible") || hideTip());

/** `describe` gives a lane's text, and `onPick` gets a lane or a node's name. */
function listenTo(graph, describe, onPick) {
  const { svg } = graph, lanes = [...graph.segments.keys()];
  let place = 0; // of the lane that the keyboard is at
  const moveTo = (wanted) => {
    place = (wanted + lanes.length) % lanes.length;
    const { x, y } = graph.mark(lanes[place]);
    showTip(x, y, () => describe(lanes[place]));
  };
  const nextNode = () => lanes.findIndex((lane, at) => at > place && lane.node !== lanes[place].node);
  const lastNode = () => lanes.findLastIndex((lane, at) => at < place && lane.node !== lanes[place].node);
  const keys = {
    ArrowRight: () => moveTo(place + 1),
    ArrowLeft: () => moveTo(place - 1),
    ArrowDown: () => moveTo(Math.max(nextNode(), 0)),
    ArrowUp: () => moveTo(lastNode()),
    Enter: () => onPick(lanes[place]),
    Escape: hideTip,
  };
  const order = new Map([...graph.nodes.keys()].map((name, at) => [name, at]));
  lanes.sort((a, b) => order.get(a.node) - order.get(b.node) || a.port - b.port);
  Object.assign(svg, {
    tabIndex: 0, role: "application", ariaLabel: "The fabric. Arrow keys choose a link, and Enter opens its charts.",
    onmouseleave: hideTip,
    onmousemove: ({ clientX, clientY }) => {
      const found = graph.at(clientX, clientY, MOUSE_REACH);
      showTip(clientX, clientY, () => (found?.peer ? describe(found) : found));
    },
    onclick: ({ clientX, clientY, pointerType }) => {
      const found = graph.at(clientX, clientY, pointerType === "touch" ? FINGER_REACH : MOUSE_REACH);
      if (found) onPick(found);
    },
    onfocus: () => requestAnimationFrame(() => svg.matches(":focus-visible") && moveTo(place)),
    onblur: () => { graph.mark(null); hideTip(); },
    onkeydown: (event) => {
      if (!keys[event.key] || event.altKey || event.metaKey) return;
      event.preventDefault();
      keys[event.key]();
    },
  });
}
