/** Each message is a row of this height, so the drawing lines up with the list beside it. */
export const ROW_HEIGHT = 52;

/** The part of the page's script that draws the graph of whichever rows are shown. */
export const GRAPH_SCRIPT = `
const [ROW_HEIGHT, LANE_WIDTH, MARGIN] = [${ROW_HEIGHT}, 18, 30];
const nodes = rows.map((row, index) => ({ row, bit: 1n << BigInt(index) }));
for (const node of nodes) {
  node.parents = node.row.dataset.parents.split(" ").filter(Boolean).map((number) => nodes[number - 1]);
  node.ancestors = node.parents.reduce((bits, parent) => bits | parent.bit | parent.ancestors, 0n);
}
let points = new Map();

/** Leads each edge past the hidden rows to the nearest that are shown, and leaves out those that others imply. */
function connect() {
  for (const node of nodes) {
    const nearest = [...new Set(node.parents.flatMap((parent) => (parent.row.hidden ? parent.sources : [parent])))];
    const implied = nearest.reduce((bits, source) => bits | source.ancestors, 0n);
    node.sources = nearest.filter((source) => !(implied & source.bit));
  }
  return nodes.filter(({ row }) => !row.hidden);
}

/**
 * Lays the graph out as version control logs do. A message holds its lane until its last child, so an edge runs
 * down its source's lane and crosses no other message.
 */
function assignLanes(shown) {
  shown.forEach((node, place) => {
    node.place = node.lastChild = place;
    for (const source of node.sources) source.lastChild = place;
  });
  const heldUntil = [];
  for (const node of shown) {
    const ending = node.sources.filter(({ lastChild, row }) => lastChild === node.place && row.dataset.agent === node.row.dataset.agent);
    node.lane = ending.length > 0 ? Math.min(...ending.map(({ lane }) => lane)) : [...heldUntil, -1].findIndex((place) => place < node.place);
    heldUntil[node.lane] = node.lastChild;
  }
  return Math.max(0, heldUntil.length - 1);
}

function shape(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

function edge(from, to) {
  const [[x1, y1], [x2, y2]] = [points.get(from), points.get(to)];
  const bend = y2 - ROW_HEIGHT * 0.7;
  return ["M", x1, y1, "V", bend, "C", x1, y2 - 10, x2, bend + 10, x2, y2].join(" ");
}

/** A path may use edges that the drawing leaves out as redundant, and each of those gets an arc of its own. */
function arc(from, to) {
  if (to.sources.includes(from)) return edge(from, to);
  const [[x1, y1], [x2, y2]] = [points.get(from), points.get(to)];
  const side = Math.min(x1, x2) - 22;
  const turn = Math.min(36, (y2 - y1) / 2);
  return ["M", x1, y1, "Q", side, y1, side, y1 + turn, "V", y2 - turn, "Q", side, y2, x2, y2].join(" ");
}

/** Each path is a list of message numbers. */
function drawGraph(paths) {
  const shown = connect();
  const lastLane = assignLanes(shown);
  const spacing = Math.min(LANE_WIDTH, (byId("scroller").clientWidth * 0.3 - MARGIN) / Math.max(1, lastLane));
  points = new Map(shown.map((node) => [node, [Math.round(MARGIN + node.lane * spacing), (node.place + 0.5) * ROW_HEIGHT]]));
  const width = Math.round(MARGIN + lastLane * spacing + 20);
  byId("rows").style.setProperty("--gutter", width + "px");
  byId("graph").setAttribute("width", width);
  byId("graph").setAttribute("height", shown.length * ROW_HEIGHT);

  const trails = paths.map((path) => path.map((number) => nodes[number - 1]).filter((node) => points.has(node)));
  mark("on-path", trails.flat().map(({ row }) => row));
  const [edges, dots] = [new DocumentFragment(), new DocumentFragment()];
  for (const node of shown) {
    for (const source of node.sources) {
      const skips = !node.parents.includes(source) && byId("matches").textContent !== "";
      edges.append(shape("path", { class: source.row.classList[2] + (skips ? " skips" : ""), d: edge(source, node) }));
    }
    const [cx, cy] = points.get(node);
    dots.append(shape("circle", { class: [...node.row.classList].slice(1).join(" "), cx, cy, r: 5 }));
  }
  byId("edges").replaceChildren(edges);
  byId("dots").replaceChildren(dots);
  byId("trail").setAttribute("d", trails.flatMap((trail) => trail.slice(1).map((to, at) => arc(trail[at], to))).join(" "));
}
`;
