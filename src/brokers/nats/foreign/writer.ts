import type { StreamConfig } from '@nats-io/jetstream';
import type { Writer } from '../../../core/broker/log.js';
import { invalid, quoted } from '../../../core/errors.js';
import { encodeHeaderValue, HEADER_PREFIX } from '../../../core/events/headers.js';
import type { PreparedEvent } from '../../../core/events/prepare.js';
import { StoredEvent } from '../../../core/events/stored-event.js';
import { bodyOfEvent } from '../../../core/messages/event-json.js';
import { assertPlainEvents } from '../../foreign/plain-events.js';
import { idOf } from '../own/event-format.js';
import { isNatsName } from '../wire/address.js';
import { headerLines, type Outgoing } from '../wire/message.js';
import { resultOf, type Stream } from '../wire/stream.js';
import { isCapturedBy } from './other-streams.js';

const LONGEST_SUBJECT = 2000;

export function acceptsSubject(config: StreamConfig, subject: string): boolean {
  const isLiteral = Buffer.byteLength(subject) <= LONGEST_SUBJECT && subject.split('.').every(isNatsName);
  return isLiteral && isCapturedBy(config, subject);
}

export function subjectRefusal({ name, subjects = [] }: StreamConfig, subject: string): { why: string; hint: string } {
  return {
    why: `Stream ${name} does not take the subject ${quoted(subject)}`,
    hint:
      subjects.length === 0
        ? 'It only copies other streams.'
        : `An event's type is its subject, and must fit ${subjects.join(' or ')}.`,
  };
}

function attributeHeaders(event: StoredEvent): string {
  const { data: _, data_base64: __, ...attributes } = event.parse();
  const given = Object.entries(attributes).filter(([name, value]) => value !== null && /^[\w-]+$/.test(name));
  return headerLines(
    Object.fromEntries(given.map(([name, value]) => [HEADER_PREFIX + name, encodeHeaderValue(String(value))])),
  );
}

export function foreignWriter(stream: Stream, isBinary: boolean): Writer {
  const messageOf = (event: PreparedEvent): Outgoing => {
    const headers = headerLines({
      'Nats-Msg-Id': idOf(event),
      'Nats-Expected-Stream': Buffer.from(stream.name).toString('latin1'),
    });
    const stored = new StoredEvent(event.bytes);
    return isBinary
      ? { subject: event.type, headers: headers + attributeHeaders(stored), body: bodyOfEvent(stored) }
      : { subject: event.type, headers: `${headers}Content-Type: application/cloudevents+json\r\n`, body: event.bytes };
  };
  return {
    async append(events, expected) {
      assertPlainEvents(events, expected, { name: `stream ${stream.name}`, hasTargets: false });
      // Subjects are checked before publishing, as core NATS subscribers would get a message that the stream ignores.
      const { config } = await stream.info();
      const stray = [...new Set(events.map(({ type }) => type))].find((type) => !acceptsSubject(config, type));
      if (stray !== undefined) {
        const { why, hint } = subjectRefusal(config, stray);
        throw invalid(why, hint);
      }
      if (config.no_ack)
        throw invalid(`Stream ${stream.name} has no_ack set, so it would not say whether it stored an event`);
      return (await stream.publish(events.map(messageOf))).map(resultOf);
    },
  };
}
