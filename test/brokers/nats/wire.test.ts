import { connect } from '@nats-io/transport-node';
import fc from 'fast-check';
import { expect, it, onTestFinished } from 'vitest';
import { subjectOf, textOf, tokenOf, typeOfSubject } from '../../../src/brokers/nats/own/layout.js';
import { parseAddress } from '../../../src/brokers/nats/wire/address.js';
import { interceptMessages, splitter } from '../../../src/brokers/nats/wire/parser.js';
import { coveringFilter, filterOf, subjectMatches } from '../../../src/brokers/nats/wire/subjects.js';
import { compilePatterns } from '../../../src/core/patterns/match.js';
import { NATS_SERVER, startNats } from '../../support/nats.js';

it('spells any text as a token, and any type as a subject, and back', () => {
  fc.assert(
    fc.property(
      fc.string({
        unit: fc.oneof(fc.constantFrom(...'.*>% #u0\r\n\ud800'), fc.string({ unit: 'binary', maxLength: 1 })),
      }),
      (text) => {
        const subject = subjectOf({ type: text, level: 2 });
        expect(subject).toMatch(/^evt\.event\.normal(\.[\w%:/-]+)+$/);
        expect([textOf(tokenOf(text)), typeOfSubject(subject)]).toEqual([text, text]);
      },
    ),
  );
});

it('narrows patterns to filters that miss nothing, and knows which are exact', () => {
  const dotted = (...names: string[]) =>
    fc.array(fc.constantFrom(...names), { minLength: 1, maxLength: 4 }).map((all) => all.join('.'));
  const pattern = dotted('a', 'b', '*', '+', '**');
  fc.assert(
    fc.property(pattern, pattern, dotted('a', 'b'), (one, other, type) => {
      const { filter, exact } = filterOf(one, tokenOf);
      const matches = compilePatterns([one])(type);
      if (matches || exact) expect(subjectMatches(filter, type)).toBe(matches);
      if (matches) expect(subjectMatches(coveringFilter([filterOf(other, tokenOf).filter, filter]), type)).toBe(true);
    }),
    { numRuns: 5000 },
  );
});

it('finds the same frames wherever the bytes are cut', () => {
  const body = fc.string({ unit: fc.constantFrom('MSG a 1 3\r\n', '\n', 'x', ' ') });
  const frame = fc.record({
    kind: fc.constantFrom('MSG', 'HMSG', 'PING'),
    sid: fc.constantFrom(1, 12),
    reply: fc.constantFrom('', 'r.1'),
    body,
  });
  const toWire = ({ kind, sid, reply, body }) => {
    const headers = kind === 'HMSG' ? 'NATS/1.0\r\n\r\n' : '';
    const words = [kind, 'a.b', sid, reply, headers.length || '', `${headers.length + body.length}`].filter(Boolean);
    return kind === 'PING' ? 'PING\r\n' : `${words.join(' ')}\r\n${headers}${body}\r\n`;
  };
  fc.assert(
    fc.property(fc.array(frame), fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 1 }), (frames, cuts) => {
      const kept = [];
      let passed = '';
      const sink = (message, line, from, to) =>
        kept.push([message.subject, `${line.subarray(from, to)}`, `${message.body}`]);
      const take = splitter(new Map([[12, sink]]), (bytes) => {
        passed += bytes;
      });
      const bytes = Buffer.from(frames.map(toWire).join(''));
      for (let at = 0, cut = 0; at < bytes.length; at += cuts[cut++ % cuts.length])
        take(bytes.subarray(at, at + cuts[cut % cuts.length]));
      const isKept = ({ kind, sid }) => kind !== 'PING' && sid === 12;
      expect(kept).toEqual(frames.filter(isKept).map(({ reply, body }) => ['a.b', reply, body]));
      expect(passed).toBe(
        frames
          .filter((each) => !isKept(each))
          .map(toWire)
          .join(''),
      );
    }),
  );
});

// evt reaches into the client's parser, so a client whose parser works differently must fail here.
it.skipIf(!NATS_SERVER)("takes a subscription's messages from the installed client before it parses them", async () => {
  const connection = await connect({ servers: (await startNats()).url });
  onTestFinished(() => connection.close());
  const [intercepted, parsed] = [[], []];
  const subscribe = (subject: string) =>
    connection.subscribe(subject, { callback: (_, message) => void parsed.push(message.string()) });
  subscribe('other');
  const undo = interceptMessages(connection, subscribe('pull').getID(), ({ body }) => intercepted.push(`${body}`));
  connection.publish('pull', 'first');
  connection.publish('other', 'second');
  await connection.flush();
  undo();
  connection.publish('pull', 'third');
  await connection.flush();
  expect({ intercepted, parsed }).toEqual({ intercepted: ['first'], parsed: ['second', 'third'] });
});

it('reads logins and several hosts from a URL, and refuses what it does not know', () => {
  expect(parseAddress('nats://me:p%40:s@a,b:4223', {})).toMatchObject({
    target: 'nats://me:***@a,b:4223',
    options: { servers: ['a', 'b:4223'], user: 'me', pass: 'p@:s' },
  });
  expect(parseAddress('nats://a', { NATS_TOKEN: 't' }).options).toMatchObject({ token: 't' });
  for (const url of [
    'nats://',
    'nats://a:99999',
    'nats://a/ORDERS',
    'nats://a?steam=X',
    'nats://a?stream=A.B',
    'nats://a?dlq=X',
  ])
    expect(() => parseAddress(url, {}), url).toThrow(expect.objectContaining({ kind: 'invalid' }));
});
