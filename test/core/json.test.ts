import { CloudEvent } from 'cloudevents';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { EvtError } from '../../src/core/errors.js';
import { buildEvent } from '../../src/core/events/build.js';
import { prepareEvent } from '../../src/core/events/prepare.js';
import { StoredEvent } from '../../src/core/events/stored-event.js';
import { compactJson, jsonOrUndefined } from '../../src/core/json/compact.js';
import { parseAssignment, setValue } from '../../src/core/json/edit.js';
import { readRecords } from '../../src/core/json/records.js';
import { parseJson, stringifyJson } from '../../src/core/json/values.js';
import { publish } from '../../src/core/publishing/publish.js';
import { open, read } from '../support/broker.js';

const anyValue = fc.jsonValue({ stringUnit: 'binary', maxDepth: 3 });
const nearlyJson = fc.string({
  unit: fc.constantFrom(...'{ } [ ] , : " "a" \\ \\u \\n 0 1 - . e + true nul null é'.split(' '), ' ', '\n'),
  maxLength: 8,
});
const prepare = (text: string) => prepareEvent(compactJson(text));

async function recordsOf(input: Buffer, cuts: number[]) {
  const edges = [0, ...cuts.map((cut) => cut % (input.length + 1)).sort((a, b) => a - b), input.length];
  const chunks = edges.slice(1).map((end, index) => input.subarray(edges[index], end));
  const records = [];
  try {
    for await (const batch of readRecords({ name: 'in', chunks, convert: ({ bytes }) => bytes.toString() }))
      records.push(...batch);
  } catch (error) {
    expect(error).toBeInstanceOf(EvtError);
    records.push(/^in(, line \d+)?/.exec(error.message)[0]);
  }
  return records;
}

describe('JSON text', () => {
  it('loses only its white space', () => {
    fc.assert(
      fc.property(
        anyValue,
        (value) => void expect(jsonOrUndefined(JSON.stringify(value, null, '\t'))).toBe(JSON.stringify(value)),
      ),
    );
  });

  it('is accepted exactly when JSON.parse accepts it', () => {
    const parses = (text) => {
      try {
        JSON.parse(text);
        return true;
      } catch {
        return false;
      }
    };
    fc.assert(
      fc.property(nearlyJson, (text) => (jsonOrUndefined(text) !== undefined) === parses(text)),
      { numRuns: 30_000 },
    );
  });

  it('gives the same records however the input is laid out and cut into chunks', async () => {
    const objects = fc.array(fc.record({ value: anyValue }), { maxLength: 4 });
    await fc.assert(
      fc.asyncProperty(objects, fc.array(fc.nat()), async (values, cuts) => {
        const clean = values.map((value) => JSON.stringify(value));
        const layouts = [
          clean.join('\n'),
          `\uFEFF\r\n${clean.join('\r\n\r\n')}\r\n`,
          JSON.stringify(values, null, 2),
          values.map((value) => JSON.stringify(value, null, 1)).join(''),
        ];
        for (const layout of layouts) expect(await recordsOf(Buffer.from(layout), cuts)).toEqual(clean);
      }),
    );
  });

  it('reads broken input to the same end however it is cut', async () => {
    await fc.assert(
      fc.asyncProperty(nearlyJson, fc.array(fc.nat()), async (text, cuts) => {
        expect(await recordsOf(Buffer.from(text), cuts)).toEqual(await recordsOf(Buffer.from(text), []));
      }),
      { numRuns: 5000 },
    );
  });

  it.each([
    ['{"id":9007199254740993,"p":1.10}', 'q.r=1.50', '{"id":9007199254740993,"p":1.10,"q":{"r":1.50}}'],
    ['{"a":[1,{"b":2}],"c":3}', 'a[1].b=x y', '{"a":[1,{"b":"x y"}],"c":3}'],
    ['{"a":[1]}', 'a.1=007', '{"a":[1,"007"]}'],
    ['null', "['a.b=']==", '{"a.b=":"="}'],
    ['{}', '__proto__.list[0]={ "x": 1 }', '{"__proto__":{"list":[{"x":1}]}}'],
  ])('changes nothing else in %s for %s', (json, assignment, expected) => {
    const { path, value } = parseAssignment(assignment);
    expect(setValue(json, path, value)).toBe(expected);
  });

  it('refuses to set a field where there is no place for it', () => {
    expect(() => setValue('{"a":5}', ['a', 'b'], '1')).toThrow('a has no place for b');
    expect(() => setValue('{"a":[]}', ['a', 3], '1')).toThrow('no place');
  });

  it('takes values through text and back, big integers and long strings too', () => {
    const big = fc.bigInt().filter((value) => String(Number(value)) !== String(value));
    fc.assert(
      fc.property(
        anyValue,
        big,
        (value, n) => void expect(parseJson(stringifyJson([value, n]))).toEqual([JSON.parse(JSON.stringify(value)), n]),
      ),
    );
    const long = { text: '"\\'.repeat(2_000_000), n: 2n ** 70n };
    expect(parseJson(stringifyJson(long))).toEqual(long);
  });
});

describe('events', () => {
  it('come out of a broker as they went in', async () => {
    const broker = await open('memory:');
    const text = fc.string({ unit: 'binary', minLength: 1 });
    const number = fc.stringMatching(/^-?(0|[1-9]\d{0,30})(\.\d{1,20})?([eE][+-]?\d{1,3})?$/);
    const events = fc
      .sample(fc.tuple(text, text, text, anyValue, number), 300)
      .map(([id, source, type, value, digits], index) => {
        const attributes = JSON.stringify({ type, specversion: '1.0', source, id: `${index}${id}` }).slice(1);
        return `{"data":[${digits},${JSON.stringify(value)}],${attributes}`;
      });
    await publish(broker, events.map(prepare));
    expect((await read(broker)).map(({ json }) => json)).toEqual(events);
    for (const json of events)
      expect([prepare(json).id, StoredEvent.of(json).type]).toEqual([JSON.parse(json).id, JSON.parse(json).type]);
  });

  it('get a time only together with an id', () => {
    const keys = (text) => Object.keys(JSON.parse(prepare(text).bytes.toString()));
    expect(keys('{"type":"a","id":"1"}')).toEqual(['type', 'id', 'specversion', 'source']);
    expect(keys('{"type":"a","id":null}')).toEqual(['type', 'id', 'specversion', 'source', 'time']);
  });

  it('are valid for the cloudevents package, and take what it makes', () => {
    const ours = buildEvent({
      type: '$.Order.created',
      payload: { json: '{"a":1}' },
      priority: 'high',
      extensions: { tenantid: 7 },
    });
    expect(new CloudEvent(JSON.parse(ours.bytes.toString())).validate()).toBe(true);
    const theirs = JSON.stringify(new CloudEvent({ type: 'a', source: '/s', data: new Uint8Array([0, 255]) }));
    expect(new StoredEvent(prepare(theirs).bytes).data).toEqual(Buffer.from([0, 255]));
  });

  it.each([
    ['{"id":"1"}', 'no "type"'],
    ['{"type":""}', '"type" must not be empty'],
    ['{"type":"a","id":7}', '"id" must be a string'],
    ['{"type":"a","t\\u0079pe":"b"}', '"type" twice'],
    ['{"type":"a","specversion":"0.3"}', 'CloudEvents 1.0'],
    ['{"type":"a","time":"2027-02-30T00:00:00Z"}', 'not an RFC 3339 time'],
    ['{"type":"a","time":"01/02/2027"}', 'not an RFC 3339 time'],
    ['{"type":"a","data":1,"data_base64":"AA=="}', 'both'],
    ['{"type":"a","data_base64":"A"}', 'not base64'],
    ['{"type":"a","tags":[]}', '32-bit integer'],
    ['{"type":"a","n":2147483648}', '32-bit integer'],
    [`{"type":"a","data":${'['.repeat(257)}${']'.repeat(257)}}`, 'limit of 256 levels'],
    [`{"type":"a","data":"${'x'.repeat(8 * 1024 * 1024)}"}`, 'limit of 8 MiB'],
  ])('are refused for a named reason, case %#', (text, reason) => expect(() => prepare(text)).toThrow(reason));
});
