// Where a fabric's nodes and lanes are drawn.

const MOST_MARKED_LINKS = 150; // beyond this, arrows and pause signs would hide the lanes
const SMALLEST_TEXT = 8;
const MOST_NAME_LINES = 3;

/** The tiers from the top, then the hosts. Servers whose GPUs have NICs of their own come below those. */
function rowsOf(run, tierOf) {
  const tiers = [...new Set(tierOf.values())].sort((a, b) => b - a);
  const rows = tiers.map((tier) => run.switches.filter((each) => each[1] === tier).map(([name]) => name));
  const hasOwnNic = run.lanes.some(({ node, peer }) => !tierOf.has(node) && tierOf.get(peer) >= 0);
  rows.splice(rows.length - (hasOwnNic && tiers.includes(-1)), 0, run.hosts);
  return rows;
}

/** Places each row of nodes in a line, or in a ring if links join nodes of one tier and would overlap in a line. */
function placeNodes(run, width, height) {
  const tierOf = new Map(run.switches), rows = rowsOf(run, tierOf);
  const isRound = run.lanes.some(({ node, peer }) => tierOf.get(node) === tierOf.get(peer));
  const hostRow = rows.indexOf(run.hosts), hostStep = run.hosts.length > 64 ? 0.45 : 1;
  const depth = (row) => (row < hostRow ? row : hostRow - 1 + hostStep * (row - hostRow + 1)) /
    (hostRow - 1 + hostStep * (rows.length - hostRow));
  const nodes = new Map();
  rows.forEach((names, row) => names.forEach((name, place) => {
    const along = (place + 0.5) / names.length, isHost = row === hostRow;
    if (!isRound) {
      const room = (width - 16) / names.length;
      nodes.set(name, { name, isHost, room, x: 8 + (width - 16) * along, y: 22 + (height - 46) * depth(row) });
      return;
    }
    const radius = 1 - 0.2 * (rows.length - 1 - row), angle = 2 * Math.PI * along;
    const across = radius * (width / 2 - 24), up = radius * (height / 2 - 18);
    const room = Math.min(2 * Math.PI * (across * Math.cos(angle) ** 2 + up * Math.sin(angle) ** 2) / names.length, 80);
    nodes.set(name, { name, isHost, room, x: width / 2 + across * Math.sin(angle), y: height / 2 - 4 - up * Math.cos(angle) });
  }));
  nodes.forEach((node) => Object.assign(node, fitName(node)));
  return nodes;
}

/** A node's name in the room that it has: in smaller type, then on several lines. In a crowd it has no lines. */
function fitName({ name, room, isHost }) {
  const space = room - 5, whole = room < 12 ? Infinity : textWidth(name);
  const size = clamp(12 * space / whole, SMALLEST_TEXT, 12);
  let lines = whole * size / 12 <= space + 0.01 ? [name] : room < 30 ? [] : wrap(name, space, size);
  if (lines.length > MOST_NAME_LINES) lines = [];
  const halfWidth = isHost ? Math.min(6, room / 2.5) : Math.min(room - 1.5, textWidth(name) + 16) / 2;
  return { lines, size, halfWidth, halfHeight: isHost ? halfWidth : Math.max(10, 2 + lines.length * (size + 1) / 2) };
}

const polyline = (...points) => `M${points.map((each) => each.map((n) => n.toFixed(1))).join("L")}`;

/** A lane as it is drawn: right of its link's centre, by `apart` pixels. */
class Segment {
  constructor(lane, from, to, apart) {
    Object.assign(this, { lane, from, apart, length: Math.hypot(to.x - from.x, to.y - from.y) || 1 });
    [this.ux, this.uy] = [(to.x - from.x) / this.length, (to.y - from.y) / this.length];
    this.line = polyline(this.point(0), this.point(1));
  }

  /** The point at a share of the way, moved by some pixels to the right and onward. */
  point(share, right = 0, onward = 0) {
    const along = share * this.length + onward, across = this.apart + right;
    return [this.from.x + this.ux * along - this.uy * across, this.from.y + this.uy * along + this.ux * across];
  }

  /** Half an arrowhead, which shows the way that the data goes. */
  get barb() {
    return polyline(this.point(0.8), this.point(0.8, 5, -8));
  }

  /** Two bars across the lane, near the end that is stopped. */
  get bars() {
    return [0, 4].map((onward) => polyline(this.point(0.2, -3, onward), this.point(0.2, 5, onward))).join("");
  }

  /** An arrow beside the lane, from the end that pauses to the end that is paused. */
  get pauseArrow() {
    const tip = (right, onward) => this.point(0.2, 7 + right, 7 + onward);
    return polyline(this.point(0.72, 7), tip(0, 0)) + polyline(tip(-3.5, 7), tip(0, 0), tip(3.5, 7));
  }

  /** How far a point is from the lane; Infinity beyond its ends. */
  distance(x, y) {
    const [startX, startY] = this.point(0), dx = x - startX, dy = y - startY, along = dx * this.ux + dy * this.uy;
    return along >= 0 && along <= this.length ? Math.abs(dx * this.uy - dy * this.ux) : Infinity;
  }
}

function placeLanes(run, nodes, gap) {
  const drawn = new Map();
  return new Map(run.lanes.map((lane) => {
    const ends = `${lane.node} ${lane.peer}`, before = drawn.get(ends) ?? 0;
    drawn.set(ends, before + 1);
    return [lane, new Segment(lane, nodes.get(lane.node), nodes.get(lane.peer), gap * (1 + 1.5 * before))];
  }));
}
