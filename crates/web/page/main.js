// Opens the devices, checks the GPU against the CPU, and times both.

import init, { Backend } from "./orthant.js";
import { offerPictures } from "./picture.js";
import { plot } from "./plot.js";

const SIZES = [32, 64, 128, 256, 512, 1024, 2048, 4096];
// In milliseconds. After a product this slow, the next size would keep the visitor waiting.
const SAMPLE = 100;
const TOO_SLOW = 150;
const TOLERANCE = 1e-4;

/** @param {string} id */
const byId = (id) => /** @type {any} */ (document.getElementById(id));
const repaint = () => new Promise((resolve) => setTimeout(resolve));

/** @param {string} tag @param {string} text @param {string} [className] */
const element = (tag, text, className = "") => Object.assign(document.createElement(tag), { textContent: text, className });

/** @returns {Promise<Backend | undefined>} */
async function openGpu() {
  try {
    const gpu = await Backend.open("wgpu");
    const { info } = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
    const name = [info.vendor, info.architecture, info.description].filter(Boolean).join(" ") || gpu.name();
    byId("adapter").textContent = `WebGPU adapter: ${name}${info.isFallbackAdapter ? " (software, so expect it to be slow)" : ""}`;
    return gpu;
  } catch (error) {
    byId("adapter").textContent = `WebGPU is not available, so everything runs on the CPU. (${error.message})`;
  }
}

/** @param {Backend} cpu @param {Backend | undefined} gpu @returns {Promise<boolean>} whether all passed */
async function check(cpu, gpu) {
  const checks = { layer: "A 100×300×200 product with bias and GELU", solution: "An LU solve of 200 equations" };
  let allPassed = true;
  for (const [method, title] of Object.entries(checks)) {
    /** @type {[Float32Array, Float32Array | undefined]} */
    const [expected, got] = [await cpu[method](), await gpu?.[method]()];
    if (!got) {
      byId("checks").append(element("li", `${title} ran on the CPU. There is no GPU result to compare.`));
      continue;
    }
    const squares = (/** @type {Float32Array} */ values) => values.reduce((sum, value) => sum + value * value, 0);
    const distance = Math.sqrt(squares(got.map((value, index) => value - expected[index])) / squares(expected));
    const passed = distance < TOLERANCE;
    const verdict = passed ? "matches the CPU's" : "differs from the CPU's";
    byId("checks").append(element("li", `${title} ${verdict}: relative difference ${distance.toExponential(1)}`, passed ? "passed" : "failed"));
    allPassed &&= passed;
  }
  return allPassed;
}

/** @param {Backend} backend @param {number} size @returns {Promise<number>} milliseconds for one product */
async function time(backend, size) {
  const product = backend.product(size);
  try {
    // The first run compiles the kernel.
    await product.run(1);
    for (let times = 1; ; times *= 4) {
      const start = performance.now();
      await product.run(times);
      const elapsed = performance.now() - start;
      if (elapsed >= SAMPLE) return elapsed / times;
    }
  } finally {
    product.free();
  }
}

/** @param {import("./plot.js").Series[]} all */
function show(all) {
  plot(byId("plot"), SIZES, all);
  const rows = all.map(({ label, speeds }) => [label, ...SIZES.map((_, index) => (speeds[index] ? String(Number(speeds[index].toPrecision(3))) : ""))]);
  byId("figures").replaceChildren(...[["GFLOP/s", ...SIZES.map(String)], ...rows].map((cells, row) => {
    const line = document.createElement("tr");
    line.append(...cells.map((text, column) => element(row * column === 0 ? "th" : "td", text)));
    return line;
  }));
}

/** @param {[string, Backend][]} backends */
async function benchmark(backends) {
  const all = backends.map(([label]) => ({ label, speeds: /** @type {number[]} */ ([]) }));
  byId("again").disabled = true;
  for (const [turn, [label, backend]] of backends.entries()) {
    for (const [index, size] of SIZES.entries()) {
      byId("progress").value = (turn + index / SIZES.length) / backends.length;
      byId("status").textContent = `Timing n = ${size} on ${label}…`;
      await repaint();
      const milliseconds = await time(backend, size);
      all[turn].speeds.push((2 * size ** 3) / milliseconds / 1e6);
      show(all);
      if (milliseconds > TOO_SLOW) break;
    }
  }
  byId("progress").value = 1;
  byId("status").textContent = "Done. Sizes that would take over a second are left out.";
  byId("again").disabled = false;
}

/** @param {Error} error */
function fail(error) {
  Object.assign(byId("status"), { textContent: `Stopped: ${error.message}`, className: "failed" });
}

async function main() {
  await init();
  const [cpu, gpu] = [await Backend.open("cpu"), await openGpu()];
  if (!(await check(cpu, gpu))) throw new Error("a wrong result is not worth timing");
  offerPictures(gpu ?? cpu);
  const backends = /** @type {[string, Backend][]} */ ([["WebGPU", gpu], ["CPU", cpu]].filter(([, backend]) => backend));
  byId("again").onclick = () => benchmark(backends).catch(fail);
  await benchmark(backends);
}

main().catch(fail);
