import type { Letter, Round } from '../core/broker/dead-letters.js';
import { escapeTerminal } from '../core/escape-terminal.js';
import { StoredEvent } from '../core/events/stored-event.js';
import { formatDuration } from '../core/time/durations.js';
import { formatCount, formatMoment } from './format.js';
import { indentedJson, type JsonView } from './json.js';
import { messageLines } from './message.js';

function* roundLines(
  { subscription, failures, replayedAt, resolvedAt, editedId }: Round,
  { style }: JsonView,
): Generator<string> {
  const edit = editedId === undefined ? '' : `, edited as ${editedId}`;
  yield style.bold(
    escapeTerminal(
      replayedAt === undefined
        ? `Delivered to ${subscription}`
        : `Replayed to ${subscription} at ${formatMoment(replayedAt)}${edit}`,
    ),
  );
  for (const [index, { at, error, stack, durationMs }] of failures.entries()) {
    const took = durationMs === undefined ? '' : ` after ${formatDuration(durationMs, 2)}`;
    yield `  ${style.dim(`Attempt ${index + 1}, ${formatMoment(at)}${took}:`)} ${style.red(escapeTerminal(error))}`;
    // When consecutive attempts have the same stack, only the last of them shows the stack.
    if (stack && stack !== failures[index + 1]?.stack)
      for (const line of stack.split('\n')) yield style.dim(`    ${escapeTerminal(line)}`);
  }
  if (resolvedAt !== undefined) yield style.green(`  Succeeded at ${formatMoment(resolvedAt)}`);
}

/** Yields the event, its native message, each attempt and earlier replays, as lines that are safe for a terminal. */
export function* letterLines(letter: Letter, view: JsonView, longest?: number): Generator<string> {
  const { style } = view;
  const expiry =
    letter.expiresAt === undefined
      ? ''
      : `, ${letter.expiresAt <= Date.now() ? 'expired' : 'expires'} ${formatMoment(letter.expiresAt)}`;
  const queue =
    (letter.queue === undefined ? '' : `, in queue ${letter.queue}`) +
    (letter.origin === undefined ? '' : `, taken from ${letter.origin}`);
  yield `${style.bold(escapeTerminal(letter.id))}  ${escapeTerminal(`${letter.state}, from ${letter.subscription}${queue}${letter.state === 'dead' ? expiry : ''}`)}`;
  yield `${style.red(escapeTerminal(letter.error))}  ${style.dim(`(${formatMoment(letter.failedAt)}, attempts: ${formatCount(letter.attempts)})`)}`;
  yield '';
  if (letter.json === undefined) yield style.dim('The broker no longer has this event.');
  else yield* indentedJson(StoredEvent.of(letter.json), view, longest);
  if (letter.message !== undefined) yield* ['', ...messageLines(letter.message, view)];
  for (const round of letter.rounds ?? []) yield* ['', ...roundLines(round, view)];
}
