// Draws speed against size, on logarithmic axes.

/** @typedef {{ label: string, speeds: number[] }} Series GFLOP/s for the first few sizes. */

const [LEFT, RIGHT, TOP, BOTTOM] = [60, 640, 30, 295];

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {Element} svg @param {number[]} sizes @param {Series[]} all */
export function plot(svg, sizes, all) {
  const powers = all.flatMap(({ speeds }) => speeds.map(Math.log10));
  const lowest = Math.floor(Math.min(0, ...powers));
  const highest = Math.ceil(Math.max(1, ...powers));
  /** @param {number} index */
  const x = (index) => LEFT + ((RIGHT - LEFT) * index) / (sizes.length - 1);
  /** @param {number} speed */
  const y = (speed) => BOTTOM - ((BOTTOM - TOP) * (Math.log10(speed) - lowest)) / (highest - lowest);

  svg.replaceChildren(
    shape("text", { x: 0, y: 14 }, "GFLOP/s"),
    shape("text", { x: (LEFT + RIGHT) / 2, y: 335, "font-style": "italic" }, "n"),
    ...sizes.map((size, index) => shape("text", { x: x(index), y: BOTTOM + 20, "text-anchor": "middle" }, String(size))),
  );
  for (let power = lowest; power <= highest; power++) {
    const speed = Number(`1e${power}`);
    svg.append(
      shape("line", { x1: LEFT, x2: RIGHT, y1: y(speed), y2: y(speed) }),
      shape("text", { x: LEFT - 10, y: y(speed) + 4, "text-anchor": "end" }, speed.toLocaleString("en")),
    );
  }
  for (const { label, speeds } of all.filter(({ speeds }) => speeds.length > 0)) {
    const last = speeds.length - 1;
    svg.append(shape(
      "g",
      { class: label },
      shape("polyline", { points: speeds.map((speed, index) => `${x(index)},${y(speed)}`).join(" ") }),
      ...speeds.map((speed, index) => shape("circle", { cx: x(index), cy: y(speed), r: 3.5 })),
      shape("text", { x: x(last) + 10, y: y(speeds[last]) + 4 }, label),
    ));
  }
}
