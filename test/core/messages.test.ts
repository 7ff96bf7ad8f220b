import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { SQS_BINDING } from '../../src/brokers/aws/message.js';
import { NATS_BINDING } from '../../src/brokers/nats/foreign/message.js';
import { AMQP_BINDING } from '../../src/brokers/rabbitmq/message.js';
import { REDIS_BINDING } from '../../src/brokers/redis/entries.js';
import { assigning } from '../../src/core/dead-letters/edit.js';
import { escapeBytes, unescapeBytes } from '../../src/core/escaped-bytes.js';
import { prepareEvent } from '../../src/core/events/prepare.js';
import { eventsOf, StoredEvent } from '../../src/core/events/stored-event.js';
import { compactJson } from '../../src/core/json/compact.js';
import { parseAssignment } from '../../src/core/json/edit.js';
import { BodyDecoder } from '../../src/core/messages/body-decoder.js';
import { previewEdit } from '../../src/core/messages/edit.js';
import { encodeEdit } from '../../src/core/messages/encode-edit.js';
import { bodyOfEvent } from '../../src/core/messages/event-json.js';
import { EventLines } from '../../src/core/messages/event-lines.js';
import { messageOfRecord } from '../../src/core/messages/read-record.js';
import { messageRecord } from '../../src/core/messages/record.js';
import { eventOfMessage } from '../../src/core/messages/to-event.js';

const header = ([name, value]) => ({ name: Buffer.from(name), value: Buffer.from(value) });
const message = (body: string | undefined, headers = [], more = {}) => ({
  route: 'orders',
  headers: headers.map(header),
  body: body === undefined ? undefined : Buffer.from(body),
  id: '1',
  source: '/s',
  type: 'orders',
  ...more,
});

/** Applies `--set` values as a replay does, and returns the message that would be sent. */
async function edit(original, binding, ...assignments: string[]) {
  const edited = StoredEvent.of(assigning(assignments.map(parseAssignment))(eventOfMessage(original, binding).json));
  await previewEdit(messageOfRecord(messageRecord(original, binding, 'whole')), edited, binding, new BodyDecoder());
  const { body, headers, properties } = encodeEdit(original, edited, binding);
  return {
    body: body?.toString(),
    headers: headers.map(({ name, value }) => `${name.toString('latin1')}=${value}`),
    properties,
  };
}

describe('a message as an event', () => {
  it('is one line of JSON that keeps its attributes and its bytes', () => {
    const text = fc.string({ unit: 'binary' });
    const any = fc.record({
      body: fc.oneof(fc.uint8Array(), fc.json(), text).map((body) => Buffer.from(body)),
      headers: fc.constant([]),
      id: text,
      source: fc.constantFrom('/a', '/"b"'),
      type: fc.constantFrom('a', 'é\n'),
      time: fc.option(fc.integer({ min: 1.8e12, max: 1.8e12 + 2500 }), { nil: undefined }),
      contentType: fc.constantFrom(undefined, 'application/json', 'text/plain', 'image/png'),
    });
    fc.assert(
      fc.property(fc.array(any), (messages) => {
        const lines = new EventLines(NATS_BINDING);
        for (const one of messages) lines.add(one);
        const events = eventsOf(lines.take().lines);
        expect(events.map(({ json }) => json)).toEqual(messages.map((one) => eventOfMessage(one, NATS_BINDING).json));
        for (const [index, { id, source, type, time, contentType, body }] of messages.entries()) {
          const shown = JSON.parse(events[index].json);
          expect([shown.id, shown.source, shown.type, shown.datacontenttype]).toEqual([id, source, type, contentType]);
          expect(shown.time).toBe(time && new Date(time).toISOString());
          if (/^(text|image)/.test(contentType)) expect(bodyOfEvent(events[index])).toEqual(body);
        }
      }),
    );
  });

  it('can be published again unchanged, whatever attributes its producer wrote', () => {
    const name = fc.constantFrom(
      'specversion',
      'id',
      'type',
      'time',
      'subject',
      'data',
      'data_base64',
      'tenant',
      'metatime',
    );
    const value = fc.oneof(
      fc.json({ maxDepth: 1 }),
      fc.constantFrom('""', '"0.3"', '"2026-03-04T10:00Z"', '"2026-03-04T10:00:00"'),
    );
    fc.assert(
      fc.property(fc.array(fc.tuple(name, value), { maxLength: 4 }), (members) => {
        const more = members.map(([key, json]) => `"${key}":${json},`).join('');
        const structured = message(`{${more}"specversion":"1.0","id":"e","source":"/s","type":"T"}`);
        const binary = message(
          '{}',
          members.map(([key, json]) => [`ce-${key}`, json.replaceAll('"', '')]),
        );
        for (const one of [structured, binary]) {
          const { json } = eventOfMessage(one, NATS_BINDING);
          expect(prepareEvent(compactJson(json)).bytes.toString()).toBe(json);
        }
      }),
    );
  });

  it.each([
    ['"time":"2026-03-04T10:00Z"', '"time":"2026-03-04T10:00Z"'],
    ['"time":"2026-03-04T10:00:00"', '"metatime":"2026-03-04T10:00:00"'],
    ['"trace":{"a":1.10}', '"trace":"{\\"a\\":1.10}"'],
  ])('shows %s as %s, and an edit sends it back as it was written', async (written, shown) => {
    const body = (member: string, n: number) =>
      `{"specversion":"1.0","id":"e","source":"/s","type":"T",${member},"data":${n}}`;
    expect(eventOfMessage(message(body(written, 1)), NATS_BINDING).json).toBe(body(shown, 1));
    expect((await edit(message(body(written, 1)), NATS_BINDING, 'data=2')).body).toBe(body(written, 2));
  });

  it('spells any name so that it can be typed back', () => {
    const names = fc
      .oneof(fc.uint8Array(), fc.stringMatching(/^(\\x[0-9a-f]{2}|[\\é])*$/))
      .map((name) => Buffer.from(name));
    fc.assert(fc.property(names, (name) => unescapeBytes(escapeBytes(name)).equals(name)));
  });
});

describe('an edit', () => {
  it.each([
    ['<o n="42"/>', undefined, 'data=<o n="43"/>', '<o n="43"/>'],
    ['<o n="42"/>', 'application/json', 'data=<o n="43"/>', '<o n="43"/>'],
    ['{"n":42', undefined, 'data="{\\"n\\": 42}"', '{"n": 42}'],
    ['{"n":42', undefined, 'data={"n":42}', '{"n":42}'],
    ['42', 'text/plain', 'data=43', '43'],
    ['"old"', undefined, 'data=new', '"new"'],
  ])('of the body %s (%s) with %s sends %s', async (body, contentType, assignment, sent) => {
    expect((await edit(message(body, [], { contentType }), NATS_BINDING, assignment)).body).toBe(sent);
  });

  it('changes the field or header that carries an attribute', async () => {
    const entry = message(undefined, [
      ['type', 'paid'],
      ['data', '{ "n": 1 }'],
      ['tenant', 'acme'],
    ]);
    expect((await edit(entry, REDIS_BINDING, 'tenant=zeta', 'fieldtype=sent')).headers).toEqual([
      'type=sent',
      'data={ "n": 1 }',
      'tenant=zeta',
    ]);
    const binary = message('{}', [
      ['ce-specversion', '1.0'],
      ['Ce-Type', 's.a'],
      ['x', 'y'],
    ]);
    expect((await edit(binary, NATS_BINDING, 'type=s b', 'subject=é')).headers).toEqual([
      'ce-specversion=1.0',
      'Ce-Type=s%20b',
      'x=y',
      'ce-subject=%C3%A9',
    ]);
    const plain = message('{}', [], { properties: { appId: 'shop' } });
    expect((await edit(plain, AMQP_BINDING, 'correlationid=c')).properties).toEqual({
      appId: 'shop',
      correlationId: 'c',
    });
    const envelope = message('{"id":"e","detail-type":"A","source":"s","region":"r","detail":{"n":1}}');
    expect((await edit(envelope, SQS_BINDING, 'type=B', 'data.n=2')).body).toBe(
      '{"id":"e","detail-type":"B","source":"s","region":"r","detail":{"n":2}}',
    );
  });

  it.each([
    ['NATS', message('{}'), NATS_BINDING],
    ['RabbitMQ', message('{}'), AMQP_BINDING],
    ['SQS', message('{}'), SQS_BINDING],
    ['Redis', message(undefined, [['data', '{}']]), REDIS_BINDING],
    ['Redis, as fields', message(undefined, [['n', '1']]), REDIS_BINDING],
  ])('is refused where the message has no place for it: %s', async (_, plain, binding) => {
    for (const assignment of ['type=s.b', 'source=/other', 'subject=x', 'time=2027-01-01T00:00:00Z'])
      await expect(edit(plain, binding, assignment)).rejects.toThrow(
        `no place for a changed ${assignment.split('=')[0]}`,
      );
  });

  it('keeps the bytes and the order of every field that it does not name', async () => {
    const entry = message(undefined, [
      ['9', 'x'],
      [[0xff], 'a'],
      ['n', '1'],
      ['1', 'y'],
      ['9', 'z'],
    ]);
    expect((await edit(entry, REDIS_BINDING, 'data.n=2')).headers).toEqual(['9=x', '\xff=a', 'n=2', '1=y', '9=z']);
  });
});

describe('the record of a message', () => {
  it('rebuilds the message exactly, whatever its headers and body hold', () => {
    const bytes = fc
      .oneof(fc.uint8Array({ maxLength: 6 }), fc.constantFrom('a', 'b', '1', 'é', '', '{"base64":"YQ=="}'))
      .map((value) => Buffer.from(value));
    const typed = fc.constantFrom({}, {}, { type: 'I', decoded: 7 }, { type: 'F' }, { decoded: 'text' });
    const headers = fc.array(fc.tuple(bytes, bytes, typed).map(([name, value, more]) => ({ name, value, ...more })));
    fc.assert(
      fc.property(headers, bytes, (given, body) => {
        const original = message('', [], { headers: given, body, key: 'k', properties: { appId: 'shop' }, time: 1234 });
        expect(messageOfRecord(messageRecord(original, AMQP_BINDING, 'whole'))).toEqual({
          ...original,
          broker: 'rabbitmq',
        });
      }),
    );
  });

  it('takes a header that a person has changed, added or removed', () => {
    const typed = { ...header(['tries', [0, 0, 0, 3]]), type: 'I', decoded: 3 };
    const record = JSON.parse(
      messageRecord(
        message('{}', [], { headers: [header(['a', '1']), typed, header(['b', '2'])] }),
        AMQP_BINDING,
        'whole',
      ),
    );
    expect(record.headers).toEqual({ a: '1', tries: '3', b: '2' });
    const { headers } = messageOfRecord(JSON.stringify({ ...record, headers: { c: '4', tries: '3', a: 'new' } }));
    expect(headers).toEqual([header(['a', 'new']), typed, header(['c', '4'])]);
  });
});
