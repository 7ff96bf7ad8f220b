import type { AppendResult } from '../../../core/broker/log.js';
import type { PreparedEvent } from '../../../core/events/prepare.js';
import type { Message } from '../wire/message.js';
import { scan } from '../wire/scanner.js';
import type { Stream } from '../wire/stream.js';
import { handlingOf, idOf, storedEvent } from './event-format.js';

const MOST_REMEMBERED = 200_000;

interface KnownIds {
  /** By subject, how far it has been read. */
  read: Map<string, number>;
  /** By subject and id. */
  originals: Map<string, AppendResult>;
}

const memories = new WeakMap<Stream, KnownIds>();

/** The original of an event in an event-sourced stream whose last message is given. Only what is new is read. */
export async function findInStream(
  log: Stream,
  event: PreparedEvent,
  last: Message | undefined,
): Promise<AppendResult | undefined> {
  if (!last) return undefined;
  const { subject } = last;
  const known = memories.get(log);
  const memory: KnownIds =
    known && known.originals.size < MOST_REMEMBERED ? known : { read: new Map(), originals: new Map() };
  memories.set(log, memory);
  const note = (message: Message) => {
    const stored = storedEvent(message);
    const id = idOf({ source: stored.text('source') ?? '', id: stored.id });
    memory.originals.set(`${subject} ${id}`, {
      position: String(message.seq),
      duplicate: true,
      streamVersion: handlingOf(message).version,
    });
  };
  const after = memory.read.get(subject) ?? 0;
  const previous = Number(last.header('Nats-Expected-Last-Subject-Sequence') ?? last.seq - 1);
  for await (const messages of scan(log, { after, through: previous }, { filter: subject })) messages.forEach(note);
  note(last);
  memory.read.set(subject, Math.max(after, last.seq));
  return memory.originals.get(`${subject} ${idOf(event)}`);
}
