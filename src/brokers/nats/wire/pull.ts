import type { EvtError } from '../../../core/errors.js';
import { Wakeup } from '../../../core/time/waiting.js';
import { SILENCE_MS } from './link.js';
import { Message, type Received } from './message.js';
import type { Stream } from './stream.js';

const MOST = { count: 4000, bytes: 2 * 1024 * 1024 };
/** Room for a subject and a reply subject, which `max_bytes` counts too. */
const ENVELOPE_BYTES = 8192;
const DOT = 0x2e;
/** Nothing more for now, the wait is over, or the next message does not fit. */
const ENDINGS = /^NATS\/1\.0 (?:404|408|409 (?:Message Size Exceeds|Batch Completed))/i;

/** One consumer of evt's own, and what it has delivered so far. */
export interface Tap {
  name: string;
  delivered: number;
}

export interface Pulled {
  messages: Message[];
  /** The consumer is gone, or has sent something that never arrived. What came before that is in `messages`. */
  spoilt: boolean;
}

/** Takes what the consumer has now or, with `waitMs`, waits for one message. */
export async function pull(stream: Stream, tap: Tap, waitMs: number, signal?: AbortSignal): Promise<Pulled> {
  const { link } = stream;
  const subject = link.apiSubject(`CONSUMER.MSG.NEXT.${stream.name}.${tap.name}`);
  const batch = waitMs > 0 ? 1 : MOST.count;
  const messages: Message[] = [];
  const over = new Wakeup();
  let outcome: 'whole' | 'spoilt' | EvtError | undefined;
  const end = (how: typeof outcome) => {
    outcome ??= how;
    over.wake();
  };
  const inbox = link.newInbox();
  const stop = link.listen(inbox, (received) => {
    if (outcome) return;
    const message = Message.of(received);
    const delivery = deliveryOf(received, message);
    if (delivery === undefined) return end(ENDINGS.test(message.headerText) ? 'whole' : 'spoilt');
    if (delivery !== ++tap.delivered) return end('spoilt');
    if (messages.push(message) === batch) end('whole');
  });
  const onDenial = (denied: string, error: EvtError) => denied === subject && end(error);
  link.onDenial.add(onDenial);
  const pulling = new AbortController();
  void link.broken.wait(pulling.signal).then(() => end('spoilt'));
  const max_bytes = Math.max(MOST.bytes, link.maxPayload + ENVELOPE_BYTES);
  link.tell(
    subject,
    JSON.stringify(waitMs > 0 ? { batch, expires: Math.ceil(waitMs) * 1e6 } : { batch, max_bytes, no_wait: true }),
    inbox,
  );
  for (let before = -1; !outcome && messages.length !== before && !signal?.aborted; ) {
    before = messages.length;
    await over.wait(signal, waitMs + SILENCE_MS);
    if (!outcome) await new Promise(setImmediate);
  }
  const ending = outcome;
  pulling.abort();
  link.onDenial.delete(onDenial);
  stop();
  if (typeof ending === 'object') throw ending;
  return { messages, spoilt: ending !== 'whole' };
}

/**
 * Fills in the sequence number and time from `$JS.ACK.STREAM.CONSUMER.TRIES.SEQ.DELIVERY.NANOS.PENDING`, and gives the
 * delivery's number. A longer form puts a domain and an account before the stream.
 */
function deliveryOf({ _msg: { reply } }: Received, message: Message): number | undefined {
  if (!reply?.length) return undefined;
  let token = 0;
  for (let at = 0; at < reply.length; at++) if (reply[at] === DOT) token++;
  const seqToken = token > 8 ? 7 : 5;
  let delivery = 0;
  token = 0;
  for (let at = 0, start = 0; token < seqToken + 3; at++) {
    if (at === reply.length) return undefined;
    if (reply[at] !== DOT) continue;
    if (token === seqToken) message.seq = numberAt(reply, start, at);
    else if (token === seqToken + 1) delivery = numberAt(reply, start, at);
    else if (token === seqToken + 2) message.time = numberAt(reply, start, at - 6);
    token++;
    start = at + 1;
  }
  return delivery;
}

function numberAt(bytes: Uint8Array, start: number, end: number): number {
  let value = 0;
  for (let at = start; at < end; at++) value = value * 10 + (bytes[at] as number) - 0x30;
  return value;
}
