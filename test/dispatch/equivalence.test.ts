import { linkSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as tick } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { EVERY_PATH, file, key } from "../../src/contract/footprint.ts";
import { edit, probe, read, workbench, write } from "../support/batch.ts";

// The for loops here share no code with the scheduler.
const CELLS = ["a", "a2", "d/x", "d/y", "d/e/z", "k:1", "k:2"];
const NAMES = [...CELLS, "d", "d/e", "*"];
const cellsOf = (names) =>
  CELLS.filter((cell) =>
    names.some((name) => (name === "*" ? !cell.includes(":") : `${cell}/`.startsWith(`${name}/`))),
  );
const resourceOf = (name) => (name === "*" ? EVERY_PATH : name.includes(":") ? key(name) : file(name));
const names = fc.uniqueArray(fc.constantFrom(...NAMES), { maxLength: 2 });
const randomCall = fc.record({
  kind: fc.constantFrom("observation", "observation", "action", "action", "action", "unknown"),
  reads: names,
  writes: names,
  delay: fc.nat(6),
  fails: fc.constantFrom(false, false, false, false, true),
});

function touched({ kind, reads, writes }) {
  if (kind === "unknown") return { reads: CELLS, writes: CELLS };
  return { reads: cellsOf(reads), writes: kind === "action" ? cellsOf(writes) : [] };
}

async function perform(call, index, world, pause) {
  const { reads, writes } = touched(call);
  await pause(call.delay);
  const seen = [...reads, ...writes].map((cell) => world[cell] ?? "-").join();
  await pause(call.delay % 3);
  if (call.fails) throw new Error("boom");
  for (const cell of writes) world[cell] = `${index}:${seen.length}`;
  return `saw ${seen}`;
}

async function forLoop(calls, strategy) {
  const [world, results, spoilt] = [{}, [], []];
  const meet = (a, b) => a.writes.some((cell) => [...b.reads, ...b.writes].includes(cell));
  const conflict = (a, b) =>
    a.kind === "unknown" || b.kind === "unknown" || meet(touched(a), touched(b)) || meet(touched(b), touched(a));
  for (const [index, call] of calls.entries()) {
    const counts = strategy === "sequential" || call.kind !== "observation";
    const causes = spoilt
      .filter((earlier) => counts && (strategy === "sequential" || conflict(earlier.call, call)))
      .map(({ cause }) => cause);
    const cause = Math.min(index, ...causes);
    const result = causes.length
      ? `! Not executed: the preceding t${cause} call failed (call ${cause + 1}).`
      : await perform(call, index, world, () => {}).catch(() => "! boom");
    if (counts && result.startsWith("!")) spoilt.push({ call, cause });
    results.push(result);
  }
  return { world, results };
}

test.each(["auto", "sequential"])("random batches under %s give a for loop's results and effects", async (strategy) => {
  const pause = async (ticks) => {
    for (let count = 0; count < ticks; count++) await tick();
  };
  const tools = Array.from({ length: 25 }, (_, index) => probe(`t${index}`));
  const benches = [1, 3, 32].map((concurrency) => workbench({ tools, strategy, concurrency }));
  const property = fc.asyncProperty(
    fc.array(randomCall, { maxLength: 25, size: "max" }),
    fc.nat(2),
    async (calls, bench) => {
      const world = {};
      const results = await benches[bench].run(
        ...calls.map((call, index) => {
          const [reads, writes] = [call.reads.map(resourceOf), call.writes.map(resourceOf)];
          const footprint = { observation: { reads }, action: { reads, writes }, unknown: {} }[call.kind];
          return { name: `t${index}`, input: { footprint, run: () => perform(call, index, world, pause) } };
        }),
      );
      expect({ world, results }).toEqual(await forLoop(calls, strategy));
    },
  );
  await fc.assert(property, { seed: 20_250_312, numRuns: 400 });
});

test("random reads, writes and edits through every alias of a file leave a for loop's files", async () => {
  const ALIASES = { a: "a", "./d/../a": "a", soft: "a", hard: "a", b: "b", "d/c": "d/c", "via/c": "d/c" };
  const step = fc.record({
    kind: fc.constantFrom("read", "write", "edit", "edit", "miss"),
    path: fc.constantFrom(...Object.keys(ALIASES)),
  });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 20, size: "max" }), async (steps) => {
    const files = { a: "$", b: "$", "d/c": "$" };
    const { root, run } = workbench({ files });
    symlinkSync("a", join(root, "soft"));
    symlinkSync("d", join(root, "via"));
    linkSync(join(root, "a"), join(root, "hard"));
    const results = await run(
      ...steps.map(
        ({ kind, path }, n) =>
          ({
            read: read(path),
            write: write(path, `w${n}$`),
            edit: edit(path, "$", `e${n}$`),
            miss: edit(path, "#", ""),
          })[kind],
      ),
    );

    const spoilt = new Map();
    for (const [n, { kind, path }] of steps.entries()) {
      const name = ALIASES[path];
      if (kind === "read") expect(results[n]).toBe(files[name]);
      else if (spoilt.has(name))
        expect(results[n]).toBe(`! Not executed: the preceding edit_file call failed (${spoilt.get(name)}).`);
      else if (kind === "miss") spoilt.set(name, `call ${n + 1}: ${path}`);
      else files[name] = kind === "write" ? `w${n}$` : files[name].replace("$", () => `e${n}$`);
    }
    for (const [path, name] of Object.entries(ALIASES))
      expect(readFileSync(join(root, path), "utf8")).toBe(files[name]);
    expect(readdirSync(root).sort()).toEqual(["a", "b", "d", "hard", "soft", "via"]);
  });
  await fc.assert(property, { seed: 50, numRuns: 60 });
});
