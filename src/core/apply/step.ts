/** One value that changes. A missing side is unset. */
export interface Difference {
  key: string;
  from?: string | undefined;
  to?: string | undefined;
}

/** What applying the file does to one thing. */
export interface Step {
  kind: 'defaults' | 'subscription' | 'schedule' | 'type';
  name: string;
  /** A `leftover` came from an earlier file, is not in this one, and stays. */
  action: 'create' | 'update' | 'remove' | 'unchanged' | 'leftover';
  differences: Difference[];
  /** Where the file does not get its way, and what a removal costs. */
  notes: string[];
  /** Missing when there is nothing to do. */
  run?: (() => Promise<unknown>) | undefined;
}

/** A thing as the values that people see. */
export type Facts = Record<string, string | undefined>;

function differencesOf(before: Facts = {}, after: Facts = {}): Difference[] {
  const keys = new Set([...Object.keys(after), ...Object.keys(before)]);
  return [...keys].map((key) => ({ key, from: before[key], to: after[key] })).filter(({ from, to }) => from !== to);
}

interface Comparison extends Pick<Step, 'kind' | 'name' | 'run'> {
  /** Undefined if it does not exist. */
  before: Facts | undefined;
  after: Facts;
  notes?: string[];
}

export function stepOf({ kind, name, before, after, notes = [], run }: Comparison): Step {
  const differences = differencesOf(before, after);
  const action = before === undefined ? 'create' : differences.length > 0 ? 'update' : 'unchanged';
  return { kind, name, action, differences, notes, run: action === 'unchanged' ? undefined : run };
}

export function leftoverOf(
  { kind, name, run, notes = [] }: Omit<Comparison, 'before' | 'after'>,
  prune: boolean,
): Step {
  const step = { kind, name, differences: [] };
  return prune ? { ...step, action: 'remove', notes, run } : { ...step, action: 'leftover', notes: [] };
}
