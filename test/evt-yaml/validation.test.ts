import { describe, expect, it } from 'vitest';
import { buildEvent } from '../../src/core/events/build.js';
import { eventCheckFor, publish } from '../../src/core/publishing/publish.js';
import { Publisher } from '../../src/core/publishing/publisher.js';
import { checkSchema } from '../../src/core/validation/compile-schema.js';
import { publicTypes, TYPES_RECORD } from '../../src/core/validation/event-types.js';
import { validatorOf } from '../../src/core/validation/validator.js';
import { event, open, read } from '../support/broker.js';

function failures(type, data, payload = data === undefined ? undefined : { json: JSON.stringify(data) }) {
  try {
    validatorOf({ 'A.*': type })(buildEvent({ type: 'A.b', payload }));
    return [];
  } catch (error) {
    if (!error.facts) throw error;
    return error.facts.failedRules;
  }
}

const broken = (type, data) => failures(type, data).map(({ field, rule }) => `${field}: ${rule}`);

async function withTypes(types) {
  const broker = await open('memory:');
  await broker.records.write({ ...TYPES_RECORD, value: JSON.stringify(types) });
  return broker;
}

describe('short rules', () => {
  it.each([
    ['required', [0, '', false], [null, undefined]],
    ['optional', [null, undefined, 1], []],
    ['string', ['', null, undefined], [1, {}]],
    ['number', [1.5, 0], ['1', true]],
    ['integer', [2], [2.5]],
    ['valid uuid', ['0b9c3f0e-6a57-4c5e-9f43-0d8c6f1f7a11'], ['0b9c3f0e', 7]],
    ['valid email', ['a+b@example.com'], ['a@', 'a b@example.com', 7]],
    ['valid timestamp', ['2027-01-31T09:00:00Z'], ['2027-02-31T09:00:00Z']],
    ['greater than 0', [0.01], [0, -1, '5']],
    ['less than -1.5', [-2], [-1.5]],
    ['min 1', [1], [0]],
    ['min 8 chars', ['12345678'], ['1234567', '📦📦📦📦', 123456789]],
    ['max 2 items', [[1, 2]], [[1, 2, 3], 'ab']],
    ['one of paid|new|3', ['paid', 3], ['Paid']],
  ])('%s', (rule, good, bad) => {
    for (const x of good) expect(broken({ rules: { x: [rule] } }, { x })).toEqual([]);
    for (const x of bad) expect(broken({ rules: { x: [rule] } }, { x })).toEqual([`x: ${rule}`]);
  });

  it('reach into objects and lists', () => {
    const rules = {
      'to.email': ['required'],
      gift: ['optional'],
      'gift.note': ['required'],
      'items[].n': ['required'],
    };
    expect(broken({ rules }, { to: { email: 'x' } })).toEqual([]);
    expect(broken({ rules }, { gift: {}, items: [{ n: 1 }, {}, 5] }).sort()).toEqual([
      'gift.note: required',
      'items[1].n: required',
      'items[2]: object',
      'to: required',
    ]);
  });

  it('name each required field of an event without data, and refuse data of another shape', () => {
    const rules = { a: ['required'], constructor: ['required'] };
    expect(broken({ rules }, undefined)).toEqual(['a: required', 'constructor: required']);
    expect(broken({ rules }, [1])).toEqual(['data: object']);
    expect(failures({ rules }, 0, { bytes: Buffer.from('x') })).toMatchObject([{ rule: 'json' }]);
  });
});

describe('a JSON Schema', () => {
  it('gives every failure, with its field', () => {
    const properties = { price: { multipleOf: 0.01 }, 'a/b': { type: 'string' }, tags: { items: { enum: ['x'] } } };
    const schema = { properties, required: ['id'], additionalProperties: false };
    const found = failures({ schema }, { price: 19.99, 'a/b': 1, tags: ['x', 'y'], more: 1 });
    expect(found.map(({ message }) => message)).toEqual([
      'id is required',
      'more is not allowed',
      'a/b must be string',
      'tags[1] must be one of "x"',
    ]);
  });

  it('is read in the draft that it names', () => {
    const schema = { $schema: 'http://json-schema.org/draft-07/schema#', items: [{ type: 'string' }], 'x-owner': 'a' };
    checkSchema(schema);
    expect(broken({ schema }, [1, 2])).toEqual(['[0]: type']);
  });

  it('may refer to its own parts', () => {
    const schema = { $defs: { name: { $anchor: 'name', type: 'string' } }, properties: { a: { $ref: '#name' } } };
    checkSchema(schema);
    expect(broken({ schema }, { a: 1 })).toEqual(['a: type']);
  });

  it.each([{ requird: [] }, { type: 'text' }, { format: 'emial' }, { $ref: 'other.json' }, { $async: true }])(
    'is refused when it would not check what it says: %j',
    (schema) => expect(() => checkSchema(schema)).toThrow('The JSON Schema is not valid'),
  );

  it('lists a hundred failures, and counts the rest', () => {
    const flood = buildEvent({ type: 'A', payload: { json: JSON.stringify(Array(5000).fill(1)) } });
    expect(() => validatorOf({ A: { schema: { items: { type: 'string' } } } })(flood)).toThrow(/and 4900 more$/);
  });

  it('stops at the first failure of a huge event, and still finds one at its very end', () => {
    const schema = { items: { type: 'string' } };
    expect(broken({ schema }, Array(50_000).fill(1))).toEqual(['[0]: type']);
    expect(broken({ schema }, [...Array(50_000).fill(''), 1])).toEqual(['[50000]: type']);
  });
});

describe('custom messages', () => {
  it('are filled in exactly, and keep a secret', () => {
    const rules = { n: ['max 5'], password: ['min 8 chars'], id: ['required'] };
    const messages = {
      n: '{field} broke {rule}: {value} > {max}',
      password: { 'min 8 chars': '{value} is under {min}' },
      '*': { required: 'Give {field}' },
    };
    const found = failures({ rules, messages }, 0, { json: '{"n":9007199254740993,"password":"hunter2"}' });
    expect(found.map(({ message }) => message)).toEqual([
      'Give id',
      'n broke max 5: 9007199254740993 > 5',
      '*** is under 8',
    ]);
  });
});

describe('evt.validation_failed', () => {
  const types = { '*': { rules: { total: ['greater than 0'] }, messages: { total: 'Bad total {value}' } } };
  const bad = (id, draft = {}) => event(id, { data: { total: -777.5 }, source: '/shop', ...draft });

  it('is published for a refusal, without the values', async () => {
    const broker = await withTypes(types);
    await expect(publish(broker, [event(1), bad(2)])).rejects.toThrow('Order.created is not valid: Bad total -777.5');
    const [announcement, ...others] = await read(broker);
    expect(others).toEqual([]);
    expect(JSON.parse(announcement.json)).toMatchObject({ type: 'evt.validation_failed' });
    expect(JSON.parse(announcement.json).data).toEqual({
      event: 'Order.created',
      id: '2',
      source: '/shop',
      failed_rules: [{ field: 'total', rule: 'greater than 0', message: 'Bad total ***' }],
      summary: 'Order.created is not valid: Bad total ***',
    });
  });

  it('is not published by a mere check, nor in answer to itself', async () => {
    const broker = await withTypes(types);
    const admit = await eventCheckFor(broker);
    expect(() => admit(bad(1))).toThrow('not valid');
    expect(await read(broker)).toEqual([]);
    await publish(broker, [bad(2)]).catch(() => undefined);
    const [{ id: causationId }] = await read(broker);
    await expect(publish(broker, [bad(3, { causationId })])).rejects.toThrow('not valid');
    expect(await read(broker)).toHaveLength(1);
  });

  it('is published for each refused sender of a shared commit, while the others go in', async () => {
    const broker = await withTypes(types);
    const publisher = new Publisher((store) => store(broker));
    const results = await Promise.allSettled([bad(1), event(2), bad(3)].map((each) => publisher.send(each)));
    expect(results.map(({ status }) => status)).toEqual(['rejected', 'fulfilled', 'rejected']);
    expect(await read(broker, { patterns: ['evt.validation_failed'] })).toHaveLength(2);
  });
});

it('makes public only the types that say so', async () => {
  expect((await publicTypes(await open('memory:')))('A.b')).toBe(false);
  const isPublic = await publicTypes(
    await withTypes({ '*.*.tick': { public: true }, 'A.*': {}, 'C.*': { public: false } }),
  );
  expect(['B.c.tick', 'A.b', 'C.d.tick', 'evt.schedule.tick'].map(isPublic)).toEqual([true, false, false, false]);
});
