// Runs each case and posts its verdict. A failure is a trap, so the next case starts in a fresh page.

const query = new URLSearchParams(location.search);

/** @param {string} verdict @param {string} body */
const post = (verdict, body) => fetch(verdict, { method: "POST", body });

async function runCases() {
  const [suite, host] = await Promise.all([import("./orthant.js"), import("./host.js")]);
  const runCase = WebAssembly.promising((await suite.default()).run_case);
  for (const [index, name] of suite.names().entries()) {
    if (index < Number(query.get("from")) || !name.includes(query.get("filter") ?? "")) continue;
    try {
      await post((await runCase(index)) ? "ignored" : "ok", name);
    } catch (trap) {
      await post("FAILED", `${name}\n${host.lastPanic || trap.stack}`);
      query.set("from", String(index + 1));
      location.search = query.toString();
      return;
    }
  }
  await post("done", "");
}

runCases().catch((error) => post("FAILED", `the page: ${error.stack}`).then(() => post("done", "")));
