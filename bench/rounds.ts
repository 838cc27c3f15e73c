const started = performance.now();

/** Progress goes to stderr, so that stdout holds only the tables. */
export function progress(text: string): void {
  const elapsed = new Date(performance.now() - started).toISOString().slice(14, 19);
  console.error(`[${elapsed}] ${text}`);
}

/** Says what went wrong and fails the benchmark's exit code, without stopping the other measurements. */
export function reportFailure(label: string, error: unknown): void {
  progress(`${label} broke: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
}

export const roundsOr = (usual: number): number => Number(process.env.ROUNDS ?? usual);

export async function repeat<T>(rounds: number, measure: () => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  for (let round = 0; round < roundsOr(rounds); round++) results.push(await measure());
  return results;
}

/**
 * Measures every entrant in each round, and returns the results by entrant. Each round starts with another one, so
 * that drift in the machine's speed favours none. An entrant that breaks gets no results, and the others go on.
 */
export async function takeTurns<Entrant extends { name: string }, Result>(
  entrants: readonly Entrant[],
  rounds: (entrant: Entrant) => number,
  measure: (entrant: Entrant) => Promise<Result>,
): Promise<Result[][]> {
  type Lane = { entrant: Entrant; rounds: number; results: Result[] };
  const lanes = entrants.map((entrant): Lane => ({ entrant, rounds: roundsOr(rounds(entrant)), results: [] }));
  for (let round = 0; lanes.some(({ rounds }) => round < rounds); round++) {
    const first = round % lanes.length;
    for (const lane of [...lanes.slice(first), ...lanes.slice(0, first)]) {
      if (round >= lane.rounds) continue;
      progress(`  ${lane.entrant.name}, round ${round + 1} of ${lane.rounds}`);
      try {
        lane.results.push(await measure(lane.entrant));
      } catch (error) {
        reportFailure(lane.entrant.name, error);
        Object.assign(lane, { rounds: 0, results: [] });
      }
    }
  }
  return lanes.map(({ results }) => results);
}

/** One cell for each entrant. */
export const cellsOf = <Result>(columns: readonly Result[][], show: (results: Result[]) => string): string[] =>
  columns.map((results) => (results.length > 0 ? show(results) : "broke"));
