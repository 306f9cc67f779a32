import { type Markup, markup } from "./markup.js";
import type { Message } from "./messages.js";

/** Each message is a row of this height, so the drawing lines up with the list beside it. */
export const ROW_HEIGHT = 52;

const LANE_WIDTH = 20;
const MARGIN = 34;
const MAX_WIDTH = 260;

/**
 * Lays the graph out as version control logs do. A message holds its lane until its last child, so an edge runs
 * down its source's lane and crosses no other message.
 */
function assignLanes(messages: readonly Message[]): number[] {
  const lastChild = messages.map(({ index }) => index);
  for (const { index, parents } of messages) for (const parent of parents) lastChild[parent] = index;
  const lanes: number[] = [];
  const heldUntil: number[] = [];
  for (const { index, agent, parents } of messages) {
    const ending = parents.filter(
      (parent) => lastChild[parent] === index && messages[parent]?.agent === agent,
    );
    const inherited = ending.reduce((lane, parent) => Math.min(lane, lanes[parent] as number), Infinity);
    const lane = inherited < Infinity ? inherited : [...heldUntil, -1].findIndex((row) => row < index);
    lanes.push(lane);
    heldUntil[lane] = lastChild[index] as number;
  }
  return lanes;
}

const y = (index: number): number => (index + 0.5) * ROW_HEIGHT;

interface Drawing {
  width: number;
  svg: Markup;
}

/** `colourOf` gives the class of an agent's colour. */
export function drawGraph(messages: readonly Message[], colourOf: (agent: string) => string): Drawing {
  const lanes = assignLanes(messages);
  const lastLane = lanes.reduce((a, b) => Math.max(a, b), 0);
  const spacing = Math.min(LANE_WIDTH, (MAX_WIDTH - 2 * MARGIN) / Math.max(1, lastLane));
  const x = (index: number): number => Math.round(MARGIN + (lanes[index] as number) * spacing);
  const bend = ROW_HEIGHT * 0.7;
  const edge = (from: number, to: number): string =>
    `M${x(from)} ${y(from)}V${y(to) - bend}C${x(from)} ${y(to) - 10} ${x(to)} ${y(to) - bend + 10} ${x(to)} ${y(to)}`;
  const edges = messages.map(({ index, parents }) =>
    parents.map((parent) => {
      const colour = colourOf((messages[parent] as Message).agent);
      return markup`<path class="${colour}" data-edge="${parent + 1} ${index + 1}" d="${edge(parent, index)}"/>`;
    }),
  );
  const dots = messages.map(
    ({ index, agent, kind }) =>
      markup`<circle id="dot-${index + 1}" class="${colourOf(agent)} ${kind}" cx="${x(index)}" cy="${y(index)}" r="5"/>`,
  );
  const width = Math.round(MARGIN + lastLane * spacing + 22);
  return {
    width,
    svg: markup`<svg id="graph" width="${width}" height="${messages.length * ROW_HEIGHT}" aria-hidden="true">
      <g id="edges">${edges}</g><path id="trail"/><g id="dots">${dots}</g>
    </svg>`,
  };
}
