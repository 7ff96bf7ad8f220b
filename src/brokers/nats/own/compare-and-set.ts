import { newId } from '../../../core/events/prepare.js';
import { headerLines } from '../wire/message.js';
import { type Ack, isConflict, type Stream } from '../wire/stream.js';

const STAMP = 'Evt-Stamp';

/** The header that stores a message only if its subject's last one is this; 0 for none. */
export function expectLastSequence(seq: number): string {
  return headerLines({ 'Nats-Expected-Last-Subject-Sequence': seq });
}

/**
 * A 2.9 cluster checks `ifLast` before it orders the messages, so two that arrive together both pass (0 apart). It checks
 * ids afterwards. With an id that names the message to be replaced, the second is a duplicate.
 */
export function expectUnreplaced(seq: number): string {
  return expectLastSequence(seq) + (seq === 0 ? '' : headerLines({ 'Nats-Msg-Id': `evt after-${seq}` }));
}

/**
 * Compare-and-set on a subject. Gives the new sequence number. `unsure` is a conflict after a try that went
 * unanswered, which may have been stored and since replaced.
 */
export async function compareAndSet(
  stream: Stream,
  subject: string,
  body: Buffer,
  expected: number,
): Promise<number | 'conflict' | 'unsure'> {
  const stamp = newId();
  const headers = expectUnreplaced(expected) + headerLines({ [STAMP]: stamp });
  const ack = (await stream.publish([{ subject, headers, body }]))[0] as Ack;
  if (!isConflict(ack) && !ack.duplicate) return ack.seq;
  if (!ack.resent) return 'conflict';
  const last = await stream.last(subject);
  return last?.header(STAMP) === stamp ? last.seq : 'unsure';
}
