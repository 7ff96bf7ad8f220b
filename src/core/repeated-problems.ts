import { messageOf } from './errors.js';

/** Wraps `report` so that a retry loop reports each distinct problem only once per `periodMs`. */
export function withoutRepeats(periodMs: number, report: (problem: unknown) => unknown): (problem: unknown) => void {
  const reported = new Set<string>();
  let since = performance.now();
  return (problem) => {
    if (performance.now() - since > periodMs) {
      reported.clear();
      since = performance.now();
    }
    if (!reported.has(messageOf(problem))) report(problem);
    reported.add(messageOf(problem));
  };
}
