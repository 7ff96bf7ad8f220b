import { describe, expect, it } from 'vitest';
import { FULL_BROKERS } from '../support/brokers.js';
import { evt, json, ok, start } from '../support/cli.js';
import { writeInHome } from '../support/files.js';
import { client } from '../support/sdk-client.js';
import { saying, withFilter } from '../support/typed-input.js';

const ORDER = '{"orderId":7,"total":5,"items":[{"sku":"A1"}],"customer":{"city":"Lyon"}}';
const publishOrder = () => ok(['publish', 'Order.created', '--data', ORDER]);

describe('a filter with a name that no event has', () => {
  it.each([
    ['total > 1', 2, 'Did you mean data.total?'],
    ['data.orderid = 7', 2, 'Did you mean data.orderId?'],
    ['order_id = 7', 2, 'Did you mean data.orderId?'],
    ["data.items.sku = 'A1'", 2, 'Did you mean data.items[0].sku?'],
    ["data.city = 'Lyon'", 0, 'Did you mean data.customer.city?'],
    ['data.totla > 1', 0, 'Did you mean data.total?'],
    ['data.items.length = 1', 0, 'Did you mean LENGTH(data.items)?'],
    ['EXISTS total AND total > 1', 0, 'Did you mean data.total?'],
    ["data.items[3].sku = 'A1'", 0, 'data.items[3].sku, which none of the events read has.\n'],
    ["data.coupon = 'x'", 0, 'data.coupon, which none of the events read has.\n'],
  ])('%s is explained after a read', async (where, code, text) => {
    await publishOrder();
    expect(await evt(withFilter('tail --no-follow', where))).toMatchObject({ ...saying(code, text), stdout: '' });
  });

  it('is no mistake once any event has the name', async () => {
    await publishOrder();
    await ok(['publish', 'Order.created', '--data', '{"orderid":8}']);
    const { stderr } = await ok(withFilter('tail --no-follow', 'data.orderid = 7'));
    expect(stderr).not.toContain('The filter names');
  });

  it('is refused for a subscription, which is left as it was', async () => {
    await publishOrder();
    await ok(withFilter('sub create right Order.* --from beginning', 'data.total BETWEEN 1 AND 9'));
    writeInHome('evt.yaml', 'subscriptions:\n  s:\n    patterns: Order.*\n    where: total > 1\n');
    for (const words of ['sub create s Order.*', 'sub update right', 'tail --last 5 --no-follow', 'erase --yes'])
      expect(await evt(withFilter(words, 'total > 1'))).toMatchObject(saying(2, 'Did you mean data.total?'));
    expect(await evt('apply')).toMatchObject(saying(2, 'line 2: The filter names total'));
    expect(await json('sub list')).toMatchObject([{ name: 'right', pending: 1, where: 'data.total BETWEEN 1 AND 9' }]);
  });

  it('is refused for dead letters, and named before a purge that it would widen', async () => {
    await ok('sub create s Order.* --max-attempts 1');
    await publishOrder();
    await evt('sub run s --exec false --drain');
    for (const words of ['dlq list', 'dlq groups', 'dlq replay s --yes'])
      expect(await evt(withFilter(words, 'total > 1'))).toMatchObject(saying(2, 'Did you mean data.total?'));
    const purge = await evt(withFilter('dlq purge s --dry-run', 'data.orderid IS NULL'));
    expect(purge).toMatchObject(saying(0, 'Did you mean data.orderId?'));
  });

  it('is reported by readers and workers that started before the first event', async () => {
    await ok(withFilter('sub create s Order.*', 'total > 1'));
    const running = [withFilter('tail', 'total > 1'), withFilter('wait Order.*', 'total > 1'), 'sub run s --exec true'];
    const commands = running.map((words) => start(words));
    const { on, logged } = client();
    await on('Order.*', () => undefined, { where: 'data.orderid = 7' }).ready;
    for (const command of commands) await command.said(/Tailing|Waiting|Running/);
    await publishOrder();
    for (const command of commands) await command.said('Did you mean data.total?');
    await expect.poll(() => logged).toEqual([expect.stringContaining('Did you mean data.orderId?')]);
  });
});

it.each(FULL_BROKERS)('on %s, a worker gets what it selects and is told of a misnamed field', async (_, freshUrl) => {
  const url = await freshUrl();
  const { on, send, logged } = client({ url });
  const seen: unknown[] = [];
  const options = { where: 'data.total BETWEEN 1 AND 9', ordered: true };
  await on('Order.{a,b}|Pay.#|Shop.x\\,y', (_, { event }) => void seen.push(event.type), options).ready;
  await on('Order.*', () => undefined, { where: 'total > 1' }).ready;
  for (const type of ['Order.c', 'Order.b', 'Pay', 'Shop.x', 'Shop.x,y']) await send(type, { total: 5 });
  await expect.poll(() => seen).toEqual(['Order.b', 'Pay', 'Shop.x,y']);
  await expect.poll(() => logged).toEqual([expect.stringContaining('Did you mean data.total?')]);
  const env = { EVT_URL: url };
  expect(await evt(withFilter('sub create s Order.*', 'data.Total > 1'), { env })).toMatchObject(
    saying(2, 'data.total?'),
  );
});

it('refuses a word without quotes before any event exists', async () => {
  const where = 'data.status = paid';
  expect(await evt(withFilter('sub create s Order.*', where))).toMatchObject(saying(2, "Write 'paid'"));
  const { on, listen } = client();
  expect(() => on('Order.*', () => undefined, { where })).toThrow('paid has no quotes');
  await expect(listen('Order.*', { where })).rejects.toThrow('paid has no quotes');
});
