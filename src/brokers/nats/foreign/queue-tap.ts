// A work queue may forget a message a moment after storing it, so new messages are overheard on its subjects instead.
import { createHash } from 'node:crypto';
import type { StreamConfig } from '@nats-io/jetstream';
import type { Limit } from '../../../core/broker/limit.js';
import type { ReadQuery } from '../../../core/broker/log.js';
import type { MessagePage } from '../../../core/foreign/port.js';
import { LiveBuffer } from '../../foreign/live-buffer.js';
import { Message } from '../wire/message.js';
import { type LogView, openPages } from '../wire/read-log.js';
import { scan } from '../wire/scanner.js';
import { messageOf } from './message.js';
import { storedSubjectOf } from './subject-transform.js';

/** A stream may change a message's subject and its headers, so they are no part of it. */
function fingerprint({ body }: Message): string {
  return createHash('sha1').update(body).digest('base64');
}

export async function followQueue(
  view: LogView<Pick<MessagePage, 'messages' | 'meta'>>,
  config: StreamConfig,
  query: ReadQuery,
  limit: Limit,
  signal: AbortSignal,
): Promise<AsyncIterable<MessagePage>> {
  const { stream } = view;
  const { client } = stream;
  const feed = new LiveBuffer(limit, query);
  const { subjects = [], sources, mirror, subject_transform: transform } = config;
  const show = (message: Message) => {
    const subject = storedSubjectOf(config, message.subject);
    if (subject === undefined)
      feed.addNotice(
        `Only the server can apply the transform to ${transform?.dest}, so new messages are shown with the subjects that they were published on.`,
      );
    // The copy keeps the connection's larger buffer from staying in memory.
    feed.push({ ...messageOf(message, stream.name, subject), body: Buffer.from(message.body) }, message.size);
  };
  const copied = [mirror, ...(sources ?? [])].flatMap((source) => source?.name ?? []);
  if (copied.length > 0)
    feed.addNotice(
      `New messages that ${stream.name} copies from ${copied.join(', ')} cannot be overheard, and are missing from this tail. Tail them there, or see the unfinished ones with --no-follow.`,
    );
  const before = await stream.head();
  let early: Message[] | undefined = [];
  // The publisher's reply subject is never answered: the stream does that.
  const stops = subjects.map((subject) =>
    client.listen(
      subject,
      (received) => {
        const message = Message.of(received);
        message.time = Date.now();
        if (early) early.push(message);
        else show(message);
      },
      (error) => feed.fail(error),
    ),
  );
  const ended = new AbortController();
  const stop = () => {
    ended.abort();
    for (const end of stops) end();
  };
  signal.addEventListener('abort', stop, { signal: ended.signal });
  void (async () => {
    for (
      await client.broken.wait(ended.signal);
      !ended.signal.aborted && !client.closed.aborted;
      await client.broken.wait(ended.signal)
    )
      feed.addNotice('The connection was lost, and what was published meanwhile is missing from this tail.');
  })();

  try {
    // What arrived while the subscriptions were being made may be both stored and overheard, and is shown once.
    const head = await stream.head();
    const stored: string[] = [];
    for await (const messages of scan(stream, { after: before, through: head }, view.live))
      stored.push(...messages.map(fingerprint));
    const start = query.start === 'end' ? { after: String(before) } : query.start;
    const history = await openPages(view, { ...query, start, follow: false, through: String(head) }, limit, signal);
    for (const message of early) {
      const at = stored.length === 0 ? -1 : stored.indexOf(fingerprint(message));
      if (at === -1) show(message);
      else stored.splice(at, 1);
    }
    early = undefined;
    return (async function* () {
      try {
        // Finished messages leave gaps as a matter of course.
        for await (const page of history) yield { ...page, notice: undefined };
        yield* feed.pages(signal);
      } finally {
        stop();
      }
    })();
  } catch (error) {
    stop();
    throw error;
  }
}
