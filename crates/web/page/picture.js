// Compresses a picture that the visitor drops on the page, to the rank on the slider.

// A larger picture is scaled down to this many pixels on its longer side.
const LONGEST = 768;

/** @param {string} id */
const byId = (id) => /** @type {any} */ (document.getElementById(id));

/** @param {import("./orthant.js").Backend} backend */
export function offerPictures(backend) {
  const [canvas, slider, report] = [byId("picture"), byId("rank"), byId("compression")];
  /** @type {import("./orthant.js").Picture | undefined} */
  let picture;
  // Jobs take turns, so that none uses a picture that another has freed.
  let queue = Promise.resolve();
  /** @param {() => Promise<void>} job */
  const inTurn = (job) => (queue = queue.then(job).catch((error) => void (report.textContent = `Stopped: ${error.message}`)));
  let shownRank = 0;

  async function show() {
    const [rank, { width, height }] = [Number(slider.value), canvas];
    if (!picture || rank === shownRank) return;
    const pixels = new Uint8ClampedArray((await picture.of_rank(rank)).buffer);
    canvas.getContext("2d").putImageData(new ImageData(pixels, width, height), 0, 0);
    const share = (100 * rank * (width + height)) / (width * height);
    report.textContent = `Rank ${rank} of ${slider.max} takes ${share.toFixed(1)}% as many numbers as the ${width}×${height} picture.`;
    shownRank = rank;
  }

  /** @param {File} file */
  async function load(file) {
    const bitmap = await createImageBitmap(file).catch(() => Promise.reject(new Error(`${file.name} is no picture that this browser can read`)));
    report.textContent = "Decomposing…";
    picture?.free();
    [picture, shownRank] = [undefined, 0];
    const scale = Math.min(1, LONGEST / Math.max(bitmap.width, bitmap.height));
    const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.max(1, Math.round(side * scale)));
    const context = Object.assign(canvas, { width, height, hidden: false }).getContext("2d");
    // What is transparent shows as white.
    Object.assign(context, { fillStyle: "white" }).fillRect(0, 0, width, height);
    context.drawImage(bitmap, 0, 0, width, height);
    picture = await backend.picture(new Uint8Array(context.getImageData(0, 0, width, height).data.buffer), height, width);
    Object.assign(slider, { max: Math.min(width, height), value: 20, disabled: false });
    await show();
  }

  /** @param {FileList | undefined} files */
  const take = ([file] = []) => file && inTurn(() => load(file));
  slider.oninput = () => inTurn(show);
  byId("file").onchange = () => take(byId("file").files);
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    take(event.dataTransfer?.files);
  };
  byId("file").disabled = false;
}
