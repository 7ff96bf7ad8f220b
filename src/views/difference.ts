import { escapeTerminal } from '../core/escape-terminal.js';
import { formatPath } from '../core/json/edit.js';
import { membersOf } from '../core/json/members.js';
import type { Path } from '../core/json/navigate.js';
import { counted } from './format.js';
import { inlineJson, type JsonView } from './json.js';
import { styleOf } from './style.js';

const MAX_CHANGES = 30;
const LONGEST_VALUE = 200;
const PLAIN = styleOf(false);

interface Change {
  path: Path;
  before: Buffer | undefined;
  after: Buffer | undefined;
}

const namesOf = (path: Path) => path.filter((step) => typeof step === 'string');

function* changesIn(change: Change, view: JsonView): Generator<Change> {
  const { path, before, after } = change;
  if (before && after?.equals(before)) return;
  const isHidden = path.length > 0 && view.mask(namesOf(path));
  const [old, fresh] = before && after && before[0] === after[0] && !isHidden ? [before, after].map(membersOf) : [];
  if (!old || !fresh) return yield change;
  for (const step of new Set([...old.keys(), ...fresh.keys()]))
    yield* changesIn({ path: [...path, step], before: old.get(step), after: fresh.get(step) }, view);
}

/** Returns terminal-safe `-` and `+` lines for the values that differ in two events, except `ignored` attributes. */
export function differenceLines(
  before: string,
  after: string,
  view: JsonView,
  ignored: readonly string[] = [],
): string[] {
  const { style, mask } = view;
  const changes = [...changesIn({ path: [], before: Buffer.from(before), after: Buffer.from(after) }, view)].filter(
    ({ path }) => !ignored.includes(String(path[0])),
  );
  const line = (sign: string, path: Path, bytes: Buffer) =>
    `${sign} ${escapeTerminal(formatPath(path))}: ${inlineJson({ bytes, start: 0, names: namesOf(path) }, { mask, style: PLAIN }, LONGEST_VALUE)}`;
  const lines = changes
    .slice(0, MAX_CHANGES)
    .flatMap(({ path, before: old, after: fresh }) => [
      ...(old ? [style.red(line('-', path, old))] : []),
      ...(fresh ? [style.green(line('+', path, fresh))] : []),
    ]);
  return changes.length > MAX_CHANGES
    ? [...lines, `and ${counted(changes.length - MAX_CHANGES, 'more change')}`]
    : lines;
}
