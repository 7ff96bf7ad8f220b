import { messageOf } from './errors.js';

/** For a loop that keeps meeting the same problems: passes each on once in `periodMs`. */
export function withoutRepeats(periodMs: number, report: (problem: unknown) => unknown): (problem: unknown) => void {
  const said = new Set<string>();
  let since = performance.now();
  return (problem) => {
    if (performance.now() - since > periodMs) {
      said.clear();
      since = performance.now();
    }
    if (!said.has(messageOf(problem))) report(problem);
    said.add(messageOf(problem));
  };
}
