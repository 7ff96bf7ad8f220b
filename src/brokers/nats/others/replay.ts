// JetStream cannot hand a message to one consumer, so a replay publishes it again on its subject.
import type { ConsumerInfo, StreamConfig } from '@nats-io/jetstream';
import type { IntendedMove, LetterRef, LetterResults, MoveReview, Replay } from '../../../core/broker/dead-letters.js';
import { EvtError, invalid } from '../../../core/errors.js';
import { bodyAfterEdit } from '../../../core/events/foreign.js';
import { StoredEvent } from '../../../core/events/stored-event.js';
import { headerLines, type Message, type Outgoing, payloadSize } from '../wire/message.js';
import { GETS_AT_ONCE } from '../wire/stream.js';
import type { Capture, Report } from './capture.js';
import { listConsumers, receives } from './consumers.js';
import { Room } from './room.js';
import { attributeHeaders, takesSubject } from './writer.js';

/** These give orders to the server, such as to drop a duplicate or to erase a subject. */
const SERVER_HEADER = /^nats-/i;

interface Route {
  message: Outgoing;
  /** The consumers that would receive it and did not fail it. */
  others: string[];
}

/** The way back for a letter, or why there is none. */
function routeOf(
  report: Report,
  config: StreamConfig,
  consumers: ConsumerInfo[],
  to: string | undefined,
  edited?: string,
): Route | string {
  const { message, subject, seq, failedAt } = report;
  if (!message) return `${config.name} no longer has the message`;
  if (subject === undefined || !takesSubject(config, subject)) return `${config.name} does not take its subject`;
  const receivers = consumers.filter((consumer) => receives(consumer, subject)).map(({ name }) => name);
  const meant = to ?? (report.namesConsumer ? report.consumer : undefined);
  if (meant === undefined ? receivers.length === 0 : !receivers.includes(meant))
    return meant === undefined
      ? 'no consumer receives its subject'
      : `there is no consumer ${meant} that receives its subject`;
  // The id comes from the letter, so a replay that is cut short and run again is a duplicate.
  const orders = headerLines({ 'Nats-Msg-Id': `evt-replay-${seq}-${failedAt}` });
  const { headers, body } = contentOf(message, edited);
  const others = meant === undefined && receivers.length === 1 ? [] : receivers.filter((name) => name !== meant);
  return { message: { subject, headers: headers + orders, body }, others };
}

function contentOf(message: Message, edited: string | undefined): { headers: string; body: Buffer } {
  const lines = message.headerText
    .split('\r\n')
    .slice(1)
    .filter((line) => line !== '' && !SERVER_HEADER.test(line));
  const join = (kept: string[]) => kept.map((line) => `${line}\r\n`).join('');
  if (edited === undefined) return { headers: join(lines), body: message.body };
  const event = StoredEvent.of(edited);
  const isBinary = message.header('ce-specversion') !== undefined;
  return {
    headers: isBinary ? join(lines.filter((line) => !/^ce-/i.test(line))) + attributeHeaders(event) : join(lines),
    body: bodyAfterEdit(message.body, event),
  };
}

function* inBatches(refs: LetterRef[]): Generator<[refs: LetterRef[], offset: number]> {
  for (let at = 0; at < refs.length; at += GETS_AT_ONCE) yield [refs.slice(at, at + GETS_AT_ONCE), at];
}

/** Refuses a whole selection that would reach other consumers unasked, or push messages out of the stream. */
export async function reviewMove(capture: Capture, move: IntendedMove): Promise<MoveReview> {
  const { source, kept } = capture;
  const keeping = (await capture.info())?.config;
  if (keeping?.deny_delete || keeping?.sealed)
    throw new EvtError('unsupported', `Stream ${kept.name} does not allow deletes, so its letters cannot be moved`);
  if (move.verb === 'purge')
    return { notes: [`They are deleted from stream ${kept.name}; ${source.name} is left as it is.`] };
  const [info, consumers] = await Promise.all([source.info(), listConsumers(source)]);
  const room = new Room(source, info);
  const others = new Set<string>();
  const stuck = new Map<string, number>();
  let fitting = 0;
  for (const page of move.refs) {
    for (const [refs] of inBatches(page)) {
      for (const report of await capture.fetch(refs.map(Number), info.config)) {
        const route = report && routeOf(report, info.config, consumers, move.to);
        if (typeof route === 'string') stuck.set(route, (stuck.get(route) ?? 0) + 1);
        if (typeof route !== 'object') continue;
        for (const name of route.others) others.add(name);
        const limit = await room.take(route.message);
        if (limit) {
          const effect =
            info.config.discard === 'new' && !limit.includes('subject')
              ? 'would not fit in'
              : 'would push messages out of';
          throw invalid(
            `This replay ${effect} ${source.name}, which has a ${limit}`,
            `There is room for ${fitting}. Raise the limit, or replay fewer with --limit.`,
          );
        }
        fitting++;
      }
    }
  }
  const notes = [
    `They are published to ${source.name} again, on their own subjects.`,
    ...[...stuck].map(([why, count]) => `${count} will stay dead: ${why}.`),
  ];
  if (others.size === 0) return { notes };
  const warning = `${[...others].sort().join(', ')} would also receive this replay, as JetStream cannot send a message to one consumer`;
  if (!move.allConsumers) throw invalid(warning, 'If repeats do them no harm, add --all-consumers.');
  return { notes: [...notes, `${warning}.`] };
}

export async function replayLetters(
  capture: Capture,
  { refs: all, edited, to, allConsumers }: Replay,
): Promise<LetterResults> {
  const { source, kept } = capture;
  const results: LetterResults = { stale: [], failed: [] };
  const consumers = await listConsumers(source);
  for (const [refs, offset] of inBatches(all)) {
    // The stream has gone on filling since the review.
    const info = await source.info();
    const room = new Room(source, info);
    const obstacle = async ({ message, others }: Route) => {
      if (others.length > 0 && !allConsumers) return `${others.join(', ')} would also receive it; add --all-consumers`;
      if (payloadSize(message) > source.link.maxPayload) return "it is over the server's max_payload";
      const limit = await room.take(message);
      return limit && `${source.name} is at its ${limit}`;
    };
    const going: { report: Report; message: Outgoing }[] = [];
    for (const [index, report] of (await capture.fetch(refs.map(Number), info.config)).entries()) {
      const ref = refs[index] as LetterRef;
      const route = report && routeOf(report, info.config, consumers, to, edited?.[offset + index]);
      const reason = typeof route === 'object' ? await obstacle(route) : route;
      if (!report) results.stale.push(ref);
      else if (reason) results.failed.push({ ref, reason });
      else going.push({ report, message: (route as Route).message });
    }
    const acks = await source.offer(going.map(({ message }) => message));
    const sent = going.flatMap(({ report }, index) => {
      const reason = acks[index]?.error?.description;
      if (reason !== undefined) results.failed.push({ ref: String(report.seq), reason });
      return reason === undefined ? [report] : [];
    });
    // Send first: a crash between these lines leaves a duplicate, never a loss.
    await kept.delete(sent.map(({ seq }) => seq));
    // A work queue keeps an exhausted message for good, and would give it to the next consumer that is created.
    if (info.config.retention === 'workqueue' && !info.config.deny_delete)
      await source.delete(sent.flatMap(({ original }) => original ?? []));
  }
  return results;
}
