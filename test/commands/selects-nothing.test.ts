import { describe, expect, it } from 'vitest';
import { FULL_BROKERS } from '../support/brokers.js';
import { evt, json, ok } from '../support/cli.js';
import { writeInHome } from '../support/files.js';
import { client } from '../support/sdk-client.js';
import { saying, withFilter } from '../support/typed-input.js';

const ORDER = { total: 5, status: 'Paid', email: 'ada@x.org', tags: ['a', 'b'], ms: 1800000000000, token: 'Hunter2' };
const publishOrder = () => ok(['publish', 'Order.created', '--data', JSON.stringify(ORDER)]);

async function withDeadLetter(): Promise<void> {
  await ok('sub create s Order.* --max-attempts 1');
  await publishOrder();
  await evt('sub run s --exec false --drain');
}

describe('a filter whose values no event has', () => {
  it.each([
    ["type = 'order.created'", "Did you mean type = 'Order.created'?"],
    ["data.status IN ('new', 'paid')", "Did you mean data.status = 'Paid'?"],
    ["data.status LIKE 'pa%'", "Did you mean LOWER(data.status) LIKE 'pa%'?"],
    ["data.email = 'ada*'", "Did you mean data.email LIKE 'ada%'?"],
    ["data.tags = 'a'", `data.tags is a list. Did you mean data.tags LIKE '%"a"%'?`],
    ['data.total', 'data.total is a number, such as 5. Alone, a field must be true or false.'],
    ["data.ms > '2027-01-01'", "data.ms is a number, such as 1800000000000. It cannot be compared with '2027-01-01'."],
    [
      "data.total = 5 AND data.status = 'lost'",
      "Nothing matched. In the events read, data.status is text, such as 'Paid'.",
    ],
    ["data.token = 'x'", 'data.token is text.\n'],
    ["data.token = 'hunter2'", "data.token is text. Did you mean LOWER(data.token) = 'hunter2'?"],
  ])('%s is explained after a read', async (where, text) => {
    await publishOrder();
    expect(await evt(withFilter('tail --no-follow', where))).toMatchObject({ ...saying(0, text), stdout: '' });
  });

  it('shows no value that the configuration masks, and says nothing once an event matches', async () => {
    await publishOrder();
    writeInHome('config.json', '{"mask":["data.email"]}');
    expect(await evt(withFilter('tail --no-follow', "data.email = 'x'"))).toMatchObject(saying(0, 'email is text.\n'));
    await ok('publish Order.created --set status=paid');
    expect((await ok(withFilter('tail --no-follow', "data.status = 'paid'"))).stderr).not.toContain('events read');
  });
});

describe('a filter that would select everything', () => {
  it('is refused by every command that takes a filter', async () => {
    await withDeadLetter();
    const commands = [
      'dlq purge s --yes',
      'dlq replay s --yes',
      'dlq list',
      'erase --yes',
      'tail',
      'wait A.b',
      'dashboard',
      'sub update s',
      'sub create t A.b',
    ];
    for (const words of commands)
      expect(await evt(withFilter(words, '100 < data.total < 200'))).toMatchObject(saying(2, 'cannot be chained'));
    expect(await json('dlq list')).toHaveLength(1);
  });

  it('removes nothing if a misspelt value lets through what it should leave out', async () => {
    await withDeadLetter();
    for (const words of ['dlq purge s --yes', 'dlq purge s --yes --limit 1', 'erase --yes'])
      for (const where of ["type != 'order.created'", "NOT data.tags = 'a'"])
        expect(await evt(withFilter(words, where))).toMatchObject(saying(2, 'Did you mean'));
    expect(await json('dlq list')).toHaveLength(1);
    await ok(withFilter('dlq purge s --yes', "EXISTS data.status AND data.status != 'paid'"));
    expect(await json('dlq list')).toEqual([]);
  });

  it('erases nothing even if only one event, late in the log, should have been left out', async () => {
    await ok('publish Order.created --count 1100');
    await ok('publish Order.kept');
    const erase = await evt(withFilter('erase --yes', "type != 'order.kept'"));
    expect(erase).toMatchObject(saying(2, "Did you mean type != 'Order.kept'?"));
  });

  it('keeps its meaning where it is already stored, and in an export of dead letters', async () => {
    await withDeadLetter();
    const [letter] = await json('dlq export');
    const where = '100 < data.total < 200';
    const file = writeInHome(
      'letters.jsonl',
      `${JSON.stringify({ ...(letter as object), subscription: 'old', where })}\n`,
    );
    await ok(['dlq', 'import', file]);
    await ok('sub update old Order.created --max-attempts 2');
    await publishOrder();
    expect(await json('sub show old')).toMatchObject([{ where, pending: 1 }]);
  });
});

it.each(FULL_BROKERS)(
  'on %s, a stream, a category or a source that selects nothing is explained',
  async (_, freshUrl) => {
    const url = await freshUrl();
    const options = { env: { EVT_URL: url } };
    await client({ url }).appendToStream('order-1', [{ type: 'Order.created', data: {} }]);
    await ok('publish Order.paid --source /shop', options);
    for (const [flags, code, text] of [
      ['--stream order-*', 2, 'Give the category order'],
      ['--category order-1', 2, 'ends at the first dash'],
      ['--stream order', 0, 'Did you mean --category order?'],
      ['--stream Order-1', 0, 'Did you mean --stream order-1?'],
      ['--category Order', 0, 'Did you mean --category order?'],
      ['--source shop', 0, "Did you mean source = '/shop'?"],
    ] as const) {
      expect(await evt(`tail --no-follow ${flags}`, options)).toMatchObject({ ...saying(code, text), stdout: '' });
      expect(await evt(`sub create s${flags.replace(/\W/g, '')} Order.* ${flags}`, options)).toMatchObject(
        saying(code, text),
      );
    }
  },
);

it('refuses a subscription that could receive nothing', async () => {
  const never = saying(2, 'no event can be selected');
  expect(await evt(withFilter('sub create s Order.*', "type = 'Payment.x'"))).toMatchObject(never);
  await ok(withFilter('sub create s Payment.*', "type = 'Payment.x'"));
  expect(await evt('sub update s Order.*')).toMatchObject(never);
  const { reactor } = client();
  expect(() => reactor({ name: 'r', stream: 'order-*', eachMessage() {} })).toThrow('is not a wildcard');
  expect(await json('sub list')).toMatchObject([{ name: 's', patterns: ['Payment.*'] }]);
});

it('refuses a start in the future', async () => {
  await ok('sub create s A.*');
  for (const words of [
    'sub create fut Fut.* --from +1h',
    'sub seek s --to +1h --yes',
    'tail --since +1h',
    'wait A.b --from +1h',
  ])
    expect(await evt(words)).toMatchObject(saying(2, 'in the future'));
  await expect(client().on('A.b', () => undefined, { name: 'fut', from: '+1h' }).ready).rejects.toThrow(
    'in the future',
  );
  expect(await json('sub list')).toMatchObject([{ name: 's' }]);
});

it('does not take the end of a schedule for the event type', async () => {
  for (const [words, hint] of [
    ['daily 9am', "'daily 9am'"],
    ['daily 09:00', "'daily 09:00'"],
    ['weekly friday', "'weekly on friday'"],
    ['hourly friday', 'whole schedule in quotes'],
    ['daily Europe/Paris', '--time-zone Europe/Paris'],
  ] as const)
    expect(await evt(`schedule add z ${words}`)).toMatchObject(saying(2, hint));
  await ok('schedule add a daily $.friday');
  await ok('schedule add b daily sweep');
  expect(await json('schedule list')).toMatchObject([{ type: 'friday' }, { type: 'sweep' }]);
});

describe('evt.yaml', () => {
  const rules = (text: string) => `types:\n  A.b:\n    rules:\n      ${text}\n`;
  it.each([
    [rules('n: required, string, min 3'), 'line 4: No value of data.n can pass "string" and "min 3"'],
    [rules('n: min 9, max 1'), '"min 9" and "max 1"'],
    [rules('n: integer, greater than 1, less than 2'), 'No value of data.n'],
    [rules('n: number, one of a|b'), '"number" and "one of a|b"'],
    [rules('n: string\n      n.m: required'), '"string" and "object"'],
    ['subscriptions:\n  s:\n    patterns:\n      -Order.a\n', 'Write "- Order.a"'],
    ['subscriptions:\n  s:\n    patterns: A.*\n    stream: order-*\n', 'line 2: A stream is one exact name'],
    ['subscriptions:\n  s:\n    patterns: A.*\n    from: +1h\n', 'in the future'],
  ])('is refused for %j', async (text, problem) => {
    writeInHome('evt.yaml', text);
    expect(await evt('apply')).toMatchObject(saying(2, problem));
  });

  it('takes rules that few values pass', async () => {
    const fields = [
      'a: min 1, max 1',
      'b: greater than 1, less than 2',
      'c: one of 1|22, min 2 chars',
      'd: max 0 items',
    ];
    writeInHome('evt.yaml', rules(fields.join('\n      ')));
    await ok('apply');
    await ok(['publish', 'A.b', '--data', '{"a":1,"b":1.5,"c":"22","d":[]}']);
  });
});
