// What `src/browser.rs` imports.

let isAwake = false;
let resume = () => {};

/** Suspends the calling WebAssembly stack until `wake`, which may have come first. */
export const sleep = new WebAssembly.Suspending(async () => {
  if (!isAwake) await new Promise((resolve) => (resume = resolve));
  isAwake = false;
});

export function wake() {
  isAwake = true;
  resume();
}

export let lastPanic = "";

/** @param {string} panic */
export function explain(panic) {
  lastPanic = panic;
}
