// Tests which messages count as a foreign stream's dead letters, and how evt reports failures that it cannot see.
import { describe, expect, it } from 'vitest';
import { planSeek, runSeek } from '../../../src/core/subscriptions/seek.js';
import { open } from '../../support/broker.js';
import { evt, json, ok } from '../../support/cli.js';
import { NATS_SERVER } from '../../support/nats.js';
import { orders } from './orders.js';

const status = (url: string) => evt(['status', '--check', '--url', url]);
const warning = (text: string) => ({ code: 1, stdout: expect.stringContaining(text) });

describe.skipIf(!NATS_SERVER)('the dead letters of a foreign stream', () => {
  it("are never a live stream's messages, or another stream's letters", async () => {
    const at = await orders();
    await at.manager.streams.add({ name: 'PAY', subjects: ['pay.>'] });
    await at.manager.consumers.add('PAY', { durable_name: 'payer', ack_policy: 'explicit' });
    await at.manager.streams.add({ name: 'DLQ', subjects: ['dlq.>'] });
    await at.fill(1);
    await at.send('live', {}, 'pay.sent');
    await at.send('ours', { 'X-Consumer': 'billing' }, 'dlq.orders.created');
    await at.send('theirs', { 'X-Consumer': 'billing' }, 'dlq.pay.sent');
    await at.send('theirs', { 'X-Consumer': 'billing', 'X-Original-Subject': 'pay.sent' }, 'dlq.billing');
    const purge = (dlq: string) => evt(['dlq', 'purge', '--yes', '--url', `${at.url}&dlq=${dlq}`]);
    expect([(await purge('ORDERS')).code, (await purge('PAY')).code, (await purge('DLQ')).stderr]).toEqual([
      2,
      0,
      expect.stringContaining('Left out: 2'),
    ]);
    const held = async (name: string) => (await at.manager.streams.info(name)).state.messages;
    expect([await held('ORDERS'), await held('PAY'), await held('DLQ')]).toEqual([1, 1, 2]);
  });

  it('need consent for consumers at the end of a chain of sources', async () => {
    const at = await orders();
    await at.manager.streams.add({ name: 'MIDDLE', sources: [{ name: 'ORDERS' }] });
    await at.manager.streams.add({ name: 'END', sources: [{ name: 'MIDDLE' }] });
    await at.manager.consumers.add('END', { durable_name: 'warehouse', ack_policy: 'explicit' });
    await at.initAdvisories();
    await at.fill(1);
    await at.fail(1);
    expect(await evt(at.words('dlq replay --yes'))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('stream END'),
    });
  });

  it('are not counted as none when the named stream misses a kind of advisory', async () => {
    const at = await orders();
    await at.manager.streams.add({ name: 'SOME', subjects: ['$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.ORDERS.*'] });
    expect(await status(`${at.url}&dlq=SOME`)).toMatchObject(warning('MSG_TERMINATED'));
  });

  it('are counted after their consumer has been deleted', async () => {
    const at = await orders();
    await at.initAdvisories();
    await at.fill(12);
    await at.fail(12);
    await at.manager.consumers.delete('ORDERS', 'billing');
    expect(await status(at.url)).toMatchObject(warning('billing has 12 dead letters'));
  });

  it('are removed by a seek that delivers their messages again, so that none is counted or sent twice', async () => {
    const at = await orders();
    await at.initAdvisories();
    await at.fill(4);
    await at.fail(4);
    await at.manager.streams.deleteMessage('ORDERS', 4);
    expect((await evt(at.words('sub seek billing --to 1 --yes'))).stderr).toContain('2 of its dead letters');
    expect(await json(at.words('dlq list'))).toMatchObject([{ position: '1' }, { position: '4' }]);
    await at.fail(2);
    expect(await json(at.words('sub list'))).toMatchObject([{ dead: 4 }]);
    await evt(at.words('dlq replay --yes'));
    expect((await at.drain('billing')).map(({ body }) => JSON.parse(body).n)).toEqual([1, 2, 3]);
  });

  it('are not replayed to a recreated consumer that will receive, or has handled, the original', async () => {
    const at = await orders();
    await at.initAdvisories();
    await at.fill(2);
    await at.fail(2);
    await at.manager.consumers.delete('ORDERS', 'billing');
    await at.consumer('billing');
    const refusal = (text: string) => ({ code: 2, stderr: expect.stringContaining(text) });
    expect(await evt(at.words('dlq replay --yes'))).toMatchObject(refusal('receiving the original again'));
    expect(await at.drain('billing')).toHaveLength(2);
    expect(await evt(at.words('dlq replay --yes'))).toMatchObject(refusal('has received the original since'));
    expect(await at.drain('billing')).toEqual([]);
    await ok(at.words('dlq replay --to billing --yes'));
    expect(await at.drain('billing')).toHaveLength(2);
  });

  it('need consent if the user may not list the streams that could copy them', async () => {
    const limited = '{ user: limited, password: pw, permissions: { publish: { deny: "$JS.API.STREAM.LIST" } } }';
    const at = await orders(
      {},
      `authorization { users: [{ user: all, password: pw }, ${limited}] }\nno_auth_user: all`,
    );
    await at.initAdvisories();
    await at.fill(1);
    await at.fail(1);
    const replay = ['dlq', 'replay', '--yes', '--url', at.url.replace('//', '//limited:pw@')];
    expect(await evt(replay)).toMatchObject({ code: 2, stderr: expect.stringContaining('may not list streams') });
    expect(await json([...replay, '--all-consumers'])).toMatchObject([{ replayed: 1 }]);
  });

  it('leave a job alone that a recreated consumer of a work queue is handling', async () => {
    const at = await orders({ retention: 'workqueue' });
    await at.initAdvisories();
    await at.fill(1);
    await at.fail(1);
    await at.manager.consumers.delete('ORDERS', 'billing');
    await at.consumer('billing');
    await at.connection.request('$JS.API.CONSUMER.MSG.NEXT.ORDERS.billing', '1', { noMux: true });
    expect((await evt(at.words('dlq replay --yes'))).code).toBe(2);
    expect((await at.manager.streams.info('ORDERS')).state).toMatchObject({ messages: 1, last_seq: 1 });
  });
});

describe.skipIf(!NATS_SERVER)('the consumers of a foreign stream', () => {
  it('get a warning for messages that are retried without end', async () => {
    const at = await orders();
    await at.consumer('endless', { max_deliver: -1, max_ack_pending: 12 });
    await at.fill(12);
    for (let delivery = 0; delivery < 24; delivery++) {
      const { reply } = await at.connection.request('$JS.API.CONSUMER.MSG.NEXT.ORDERS.endless', '1', { noMux: true });
      if (delivery % 2 === 0) await at.connection.request(reply, '-NAK');
    }
    await at.initAdvisories();
    expect(await status(at.url)).toMatchObject(warning('never become dead letters; dead letters are counted since'));
  });

  it('get a warning when a limit drops messages that they have not read, but not for starting late', async () => {
    const at = await orders({ max_msgs: 2 });
    await at.initAdvisories();
    await at.fill(5);
    await at.consumer('late');
    const { records } = await evt(at.words('status -o json'));
    expect(records[0].alerts).toMatchObject([{ subscription: 'billing', kind: 'dropped' }]);
  });

  it.each(['workqueue', 'interest'])(
    'get that warning under %s retention, but not for finished work',
    async (retention) => {
      const at = await orders({ max_msgs: 2, retention });
      await at.initAdvisories();
      await at.fill(2);
      await at.drain('billing');
      expect((await status(at.url)).code).toBe(0);
      await at.fill(5);
      expect(await status(at.url)).toMatchObject(warning('positions 3 to 5 unread;'));
    },
  );

  it('get that warning, with its doubt, if they have a filter', async () => {
    const at = await orders({ max_msgs: 2 });
    await at.consumer('created', { filter_subject: 'orders.created' });
    await at.initAdvisories();
    await at.fill(5);
    expect(await evt(at.words('status created --check'))).toMatchObject(warning('cannot say whether any was meant'));
  });

  it('are not rewound by a skip that they overtook while the operator was asked', async () => {
    const at = await orders();
    await at.fill(5);
    const broker = await open(at.url);
    const plan = await planSeek(broker, 'billing', { after: '2' });
    await at.drain('billing');
    await expect(runSeek(broker, plan)).rejects.toThrow('has passed that position');
    expect(await at.drain('billing')).toEqual([]);
  });
});
