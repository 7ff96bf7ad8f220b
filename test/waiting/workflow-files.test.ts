import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { prepareEvent } from '../../src/core/events/prepare.js';
import { compactJson } from '../../src/core/json/compact.js';
import { publish } from '../../src/core/publishing/publish.js';
import { wait } from '../../src/core/waiting/wait.js';
import { compileListen } from '../../src/core/workflow/listen.js';
import { findTask } from '../../src/core/workflow/tasks.js';
import { open, read, testSignal } from '../support/broker.js';
import { evt, json, ok, start } from '../support/cli.js';
import { CONFORMANCE_DIR, writeInHome } from '../support/files.js';

const expression = (text: string) => `'\${ ${text} }'`;

async function compiled(text: string, { input = undefined, task = undefined } = {}) {
  const file = { name: 'flow.yaml', bytes: Buffer.from(text), task };
  return compileListen(
    await findTask('listen', { ...file, input: input && { name: 'input', bytes: Buffer.from(input) } }),
  );
}

/** Returns the numbers, from 1, of the events that the block matches. An event is an object, or its JSON members. */
async function taken(text: string, events: (object | string)[], options = {}) {
  const broker = await open('memory:');
  const members = events.map((one) =>
    typeof one === 'string' ? one : JSON.stringify({ type: 'A.a', ...one }).slice(1, -1),
  );
  await publish(
    broker,
    members.map((rest, index) => prepareEvent(compactJson(`{"id":"${index + 1}",${rest}}`))),
  );
  const numbers = [];
  const { condition } = await compiled(text, options);
  for await (const arrivals of await wait(broker, condition, { start: 'beginning' }, testSignal()))
    numbers.push(...arrivals.map((arrival) => Number(JSON.parse(arrival.json).id)));
  return numbers;
}

describe('a listen block', () => {
  it.each([
    ['{ total: { $gt: 5, $lte: 7 } }', ['{"total":5}', '{"total":"6"}', '{"total":8}', '{}', '{"total":7}']],
    ['{ total: { $gte: 5, $lt: 6 } }', ['{"total":6}', '{"total":null}', '{"total":5.0}']],
    ['{ state: { $ne: open } }', ['{"state":"open"}', '{}', '{"state":"shut"}']],
    ['{ state: { $in: [1, paid] } }', ['{"state":"1"}', '{"state":"paid"}']],
    ['{ id: 9007199254740993 }', ['{"id":9007199254740992}', '{"id":9007199254740993}']],
    [
      '{ a: { b: [1, { c: null }] } }',
      ['{"a":{"b":[1]}}', '{"a":{"b":[1,{}]}}', '7', '{"z":0,"a":{"b":[1,{"c":null,"d":2}]}}'],
    ],
  ])('with data %s takes only the last of its events', async (model, payloads) => {
    const events = payloads.map((data) => `"type":"A.a","data":${data}`);
    expect(await taken(`to: { one: { with: { data: ${model} } } }`, events)).toEqual([events.length]);
  });

  it('compares attributes, with values from the input', async () => {
    const block = `listen: { to: { one: { with: { source: /shop, subject: ${expression('.orders[1].id')} } } } }`;
    const events = [{ subject: '17' }, { source: '/shop', subject: '3' }, { source: '/shop', subject: '17' }];
    expect(await taken(block, events, { input: '{"orders":[{"id":3},{"id":17}]}' })).toEqual([3]);
  });

  it('correlates by a shared value, or by an expected one', async () => {
    const block = (more: string) => `to:
      all:
        - { with: { type: A.a }, correlate: { order: { from: .subject${more} } } }
        - { with: { type: B.b }, correlate: { order: { from: ${expression('.data["order-id"]')}${more} } } }`;
    const paid = (id: number) => ({ type: 'B.b', data: { 'order-id': id } });
    const events = [{ subject: '1' }, { subject: '2' }, paid(2), paid(1)];
    expect(await taken(block(''), events)).toEqual([2, 3]);
    expect(await taken(block(`, expect: ${expression('.id')}`), events, { input: 'id: 1' })).toEqual([1, 4]);
  });

  it('gathers until a nested strategy is met', async () => {
    const block =
      'to: { any: [{ with: { type: A.a } }], until: { all: [{ with: { type: B.b } }, { with: { type: C.c } }] } }';
    expect(await taken(block, [{}, { type: 'C.c' }, {}, { type: 'B.b' }, {}])).toEqual([1, 3]);
  });

  it.each([
    ['timeout: { after: { days: 1, hours: 1, minutes: 1, seconds: 1 } }', 90_061_000],
    ['timeout: { after: PT1M30S }', 90_000],
    ['timeout: { after: 90s }', 90_000],
    ['timeout: short\nuse: { timeouts: { short: { after: { seconds: 2 } } } }', 2000],
  ])('reads %s', async (text, timeoutMs) => {
    expect(await compiled(`do: [{ a: { listen: { to: { any: [] } } } }]\n${text}`)).toMatchObject({ timeoutMs });
  });

  const HEAR = 'listen: { to: { one: B.b } }';
  it.each([
    `hear: { ${HEAR}, timeout: { after: PT2S } }`,
    `- { ${HEAR}, timeout: { after: PT2S } }`,
    `try: { ${HEAR}, timeout: { after: PT2S } }\ncatch: { do: [{ other: { call: x } }] }`,
    `hear: { try: { ${HEAR} }, timeout: { after: PT2S }, catch: {} }\nother: { call: x }`,
    `do: [{ outer: { do: [{ listen: { ${HEAR} } }], timeout: { after: PT2S } } }]\ntimeout: { after: PT9S }`,
  ])('is found, with its nearest timeout, in %j', async (text) => {
    expect(await compiled(text)).toMatchObject({ timeoutMs: 2000 });
    expect(await taken(text, [{}, { type: 'B.b' }])).toEqual([2]);
  });

  it('is chosen by the name of the task that tries it', async () => {
    const text = `first: { listen: { to: { one: A.a } } }\nsecond: { try: { ${HEAR} } }`;
    expect(await taken(text, [{}, { type: 'B.b' }], { task: 'second' })).toEqual([2]);
  });

  it('may be the one event that starts the workflow', async () => {
    expect(await taken('schedule: { on: { events: [{ with: { type: B.b } }] } }', [{}, { type: 'B.b' }])).toEqual([2]);
  });

  it.each([
    ['schedule: { on: { events: [A.a, B.b] } }', 'does not say how many'],
    [`hear: { if: .ready, try: { ${HEAR} } }`, '"if" is not supported'],
    [`to: { one: { with: { subject: ${expression('$workflow.id')} } } }`, '"$workflow.id"'],
    [
      `to:\n  one:\n    with:\n      data: ${expression('.total > 1')}`,
      'flow.yaml, line 4: The jq expression ".total > 1" in "data"',
    ],
    [`to: { one: { with: { subject: ${expression('.id')} } } }`, 'needs an input'],
    ['to: { one: { with: { data: { n: { $regex: a } } } } }', '"$regex" is not supported'],
    ['to: { one: { whith: {} } }', '"whith" is not supported'],
    ['to: { any: [], all: [] }', 'exactly one of'],
    ['to: { one: { with: { type: } } }', '"type" must be text'],
    ['to: { all: [] }', 'nothing to wait for'],
    ['to: { any: [] }\ntimeout: { after: { minutes: soon } }', 'not a duration'],
    ['to: { any: [] }\ntimeout: { after: 30 }', 'line 2: "30" is not a duration'],
    ['to: { any: [] }\ntimeout: { after: P1M }', 'counts months'],
    ['listen: { to: { any: [] } }\nif: .ready', '"if" is not supported'],
    ['do: [{ a: { listen: {} } }, { b: { listen: {} } }]', 'several listen tasks'],
    ['', 'has no listen block'],
  ])('refuses %j', (text, message) => expect(compiled(text)).rejects.toThrow(message));
});

describe('the commands', () => {
  it('wait for what an emit block publishes, with every digit', async () => {
    const flow = `\uFEFF# An order\r\ndo:\r\n  - hear:\r\n      listen: { to: { one: { with: { type: Order.paid } } }, read: data }\r\n  - tell:\r\n      emit: { event: { with: { type: Order.paid, tenant: 7, data: { p: 1.10, id: ${expression('.id')} } } } }\r\n`;
    const waiting = start(['wait', '--file', writeInHome('flow.txt', flow)]);
    await waiting.said('Waiting');
    expect(await json('publish --file flow.txt --input {"id":9007199254740993}')).toMatchObject([{ published: 1 }]);
    await waiting.ended;
    expect([waiting.code, waiting.stdout]).toEqual([0, '{"p":1.10,"id":9007199254740993}\n']);
  });

  it('fill in the time and the input of the workflow', async () => {
    const data = {
      at: 'now',
      day: 'now | todate',
      all: '$workflow.input',
      id: '$workflow.input[0].id',
      n: '$input[1]',
    };
    const members = Object.entries(data).map(([name, text]) => `${name}: ${expression(text)}`);
    const input = `tell:\n  emit: { event: { type: A.a, subject: ${expression('.[1]')}, time: ${expression('now')}, data: { ${members.join(', ')} } } }`;
    await ok('publish --input [{"id":7},8]', { input });
    const [event] = await json('tail --no-follow');
    expect(event.subject).toBe('8');
    expect(event.data).toEqual({
      at: expect.closeTo(Date.parse(event.time) / 1000, -2),
      day: expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/),
      all: [{ id: 7 }, 8],
      id: 7,
      n: 8,
    });
  });

  it('tell a block from events in a pipe, as YAML or as JSON', async () => {
    const inputs = [
      'emit:\n  event: { type: A.a }',
      '{\n "event": {"with": {"type":"B.b"}}}',
      '{"event":"x","type":"C.c"}',
      'tell:\n  emit:\n    event: { type: D.d }',
      '{"tell":{"emit":{"event":{"type":"E.e"}}}}',
      '{"data":{"emit":{}},"type":"F.f"}',
    ];
    for (const input of inputs) await ok('publish', { input });
    expect((await read(await open())).map((stored) => JSON.parse(stored.json).type)).toEqual([
      'A.a',
      'B.b',
      'C.c',
      'D.d',
      'E.e',
      'F.f',
    ]);
    const { code, stderr } = await evt('publish', { input: 'emit:\n  event:\n    type: A.a\n    tenant-id: 7' });
    expect([code, stderr]).toEqual([2, expect.stringContaining('Use tenantid')]);
  });
});

describe.skipIf(!CONFORMANCE_DIR)("Serverless Workflow's own examples", () => {
  const folder = join(CONFORMANCE_DIR ?? '', 'serverless-workflow/examples');
  const example = (name: string) => readFileSync(join(folder, `${name}.yaml`), 'utf8');
  const reading = (kind: string, roomid: string) => ({
    source: 'https://my.home.com/sensor',
    type: `my.home.sensors.${kind}`,
    roomid,
  });
  const WORKING = {
    'listen-to-one': [[{}, { type: 'com.virtual-wf-powered-race.events.race.started.v1' }], [2]],
    'listen-to-any': [[{}], [1]],
    'schedule-event-driven': [[{}, { type: 'com.example.hospital.events.patients.heartbeat.low' }], [2]],
    set: [[{}, { type: 'io.serverlessworkflow.samples.events.trigger.v1' }], [2]],
    'set-expression': [[{}, { type: 'io.serverlessworkflow.samples.events.trigger.v1' }], [2]],
    for: [[{}, { type: 'com.fake.petclinic.pets.checkup.completed.v2' }], [2]],
    'accumulate-room-readings': [
      [reading('temperature', 'a'), reading('humidity', 'b'), reading('temperature', 'b')],
      [3, 2],
    ],
  };
  const REFUSED = {
    'listen-to-all': 'jq expression ".temperature > 38"',
    'listen-to-all-read-envelope': 'jq expression ".temperature > 38"',
    'listen-to-any-filter': 'jq expression ".temperature > 38"',
    'listen-to-any-until-consumed': 'jq expression ".temperature > 38"',
    'listen-to-any-until-condition': 'in "until"',
    'listen-to-any-forever-foreach': '"foreach"',
  };

  it('are all accounted for', () => {
    const names = readdirSync(folder).map((file) => file.replace('.yaml', ''));
    expect(names.filter((name) => /^\s*(listen|on):/m.test(example(name))).sort()).toEqual(
      Object.keys({ ...WORKING, ...REFUSED }).sort(),
    );
  });

  it.each(Object.entries(WORKING))('%s works', async (name, [events, numbers]) => {
    expect(await taken(example(name), events)).toEqual(numbers);
  });

  it.each(Object.entries(REFUSED))('%s is refused by name', (name, construct) =>
    expect(compiled(example(name))).rejects.toThrow(construct),
  );

  it('emit publishes its event', async () => {
    await ok(['publish', '--file', join(folder, 'emit.yaml')]);
    expect(await json('tail --no-follow')).toMatchObject([
      { source: 'https://petstore.com', time: expect.any(String), data: { items: [{ quantity: 101 }] } },
    ]);
  });
});
