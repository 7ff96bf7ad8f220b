import { once } from 'node:events';
import { get } from 'node:http';
import { describe, expect, it, onTestFinished } from 'vitest';
import { METHODS } from '../../src/brokers/remote/protocol.js';
import { PAGE } from '../../src/core/broker/limit.js';
import { readOnly } from '../../src/core/broker/read-only.js';
import { readAudit, runAudited } from '../../src/core/operations/audit.js';
import { publish } from '../../src/core/publishing/publish.js';
import { request } from '../../src/core/publishing/request.js';
import { addSchedule } from '../../src/core/schedules/change.js';
import { deleteSubscription, pauseSubscription } from '../../src/core/subscriptions/change.js';
import { declareSubscription, definitionOf } from '../../src/core/subscriptions/define.js';
import { findSubscription, listSubscriptions } from '../../src/core/subscriptions/find.js';
import { connect } from '../../src/sdk/index.js';
import { event, fill, open, readIds, subscribe, testSignal, work } from '../support/broker.js';
import { bareSocket, bearer, cloudEvent, serving } from './support.js';

const DENIED = { kind: 'denied' };
const worker = { id: 'w', host: 'h', pid: 1, startedAt: 0, subscription: 's', accepts: '' };
const WRITES = {
  'writer.append': [],
  'subscriptions.put': [definitionOf({ name: 'new', patterns: ['*'] }), { from: 'end' }],
  'subscriptions.remove': ['s'],
  'subscriptions.pause': ['s', { at: 0, by: 'x' }],
  'subscriptions.seek': ['s', 'end'],
  'deadLetters.replay': [{ refs: ['1'] }],
  'deadLetters.remove': [['1']],
  'deadLetters.put': [[]],
  'records.write': [{ space: 'settings', key: 'types', value: '{}' }],
  'maintenance.prune': [{ before: 0, patterns: [], streams: [], dryRun: false }],
  'maintenance.erase': [{ positions: [], letters: [] }],
  'maintenance.finishErasing': [{}],
  'maintenance.init': [{ dryRun: false }],
  'delivery.renew': [worker, []],
  'delivery.claim': [worker, { count: 1, bytes: 1 }],
  'delivery.settle': ['token', []],
  'delivery.leave': [worker],
};

async function auditOf(broker) {
  const entries = [];
  for await (const entry of readAudit(broker)) entries.push(entry);
  return entries;
}

describe('keys', () => {
  it('are needed for everything but /healthz', async () => {
    const { as, post, http, url } = await serving();
    for (const role of [null, 'wrong']) {
      await expect(as(role, { retriesConnect: true })).rejects.toMatchObject(DENIED);
      await expect(bareSocket(`${url}/events`, 'cloudevents.json', role)).rejects.toThrow('401');
      expect((await post(cloudEvent(1), { role })).headers.get('www-authenticate')).toBe('Bearer');
      for (const path of ['/metrics', '/'])
        expect((await fetch(http + path, { headers: bearer(role) })).status).toBe(401);
    }
  });

  it.each([
    [null, []],
    ['read', []],
    ['publish', ['writer.append']],
    ['consume', ['writer.append', 'subscriptions.put', ...Object.keys(WRITES).slice(-4)]],
  ])('with the role %s make only the changes %j', async (role, expected) => {
    const { url, broker } = await serving({ anonymousRead: true });
    await subscribe(broker, 's');
    await fill(broker, 1);
    const writes = [...METHODS].filter(([, access]) => access === 'write').map(([method]) => method);
    expect(Object.keys(WRITES).sort()).toEqual(writes.sort());
    const { call } = await bareSocket(url, 'evt.v1', role);
    const allowed = [];
    for (const [method, args] of Object.entries(WRITES)) {
      const { error } = await call(method, args);
      if (error) expect(error.kind, method).toMatch(/denied|unsupported/);
      else allowed.push(method);
    }
    expect(allowed).toEqual(expected);
  });

  it('may be left out to look, where that is allowed, but may not be wrong', async () => {
    const { as, post, broker, http } = await serving({ anonymousRead: true });
    await fill(broker, 1);
    const anonymous = await as(null);
    expect([anonymous.readOnly, await readIds(anonymous)]).toEqual([true, ['1']]);
    expect((await post(cloudEvent(2), { role: null })).status).toBe(403);
    await expect(as('wrong')).rejects.toMatchObject(DENIED);
    const statusAs = async (host) =>
      (await once(get(`${http}/metrics`, { headers: { host } }), 'response'))[0].resume().statusCode;
    expect([await statusAs('localhost:1'), await statusAs('rebound.example')]).toEqual([200, 401]);
  });

  it('change nothing on a server that was started read-only', async () => {
    const { as, post } = await serving({ broker: readOnly(await open('memory:')) });
    await expect(fill(await as('operate'), 1)).rejects.toMatchObject(DENIED);
    expect((await post(cloudEvent(1))).status).toBe(403);
  });

  it('need the role operate for a look that has side effects', async () => {
    const check = async () => ({ level: 'side-effects', why: 'Looking counts as a delivery here' });
    const { as, url } = await serving({ broker: { ...(await open('memory:')), check } });
    const reader = await as('read');
    for (const look of [readIds, (broker) => broker.deadLetters.scan({ detail: 'summary' }, PAGE, testSignal()).next()])
      await expect(look(reader)).rejects.toThrow('counts as a delivery');
    await expect(bareSocket(`${url}/events`, 'cloudevents.json')).rejects.toThrow('403');
    expect(await readIds(await as('operate'))).toEqual([]);
  });

  it("never reach the server's files", async () => {
    const { as, url } = await serving({ broker: await open() });
    expect((await as('operate')).maintenance?.backup).toBeUndefined();
    const { call } = await bareSocket(url, 'evt.v1');
    for (const method of ['maintenance.backup', 'close', 'taken.forget', 'reader.constructor'])
      expect((await call(method, ['copy.db'])).error.kind).toBe('unsupported');
  });
});

describe('a publish key', () => {
  it('sends only public types, and reads nothing', async () => {
    const { as, post, declare, broker, http } = await serving();
    const shop = await as('publish');
    await expect(fill(shop, 1)).rejects.toThrow('"Order.created", which is internal');
    await declare({ 'Order.*': { public: true }, 'Pay.taken': {} });
    await fill(shop, 1);
    await expect(publish(shop, [event(2), event(3, { type: 'Pay.taken' })])).rejects.toMatchObject(DENIED);
    for (const more of [{ type: 'Pay.taken' }, { target: 's' }, { source: '/evt/schedules' }])
      expect((await post(cloudEvent(4, more), { role: 'publish' })).status).toBe(403);
    expect(await readIds(broker)).toEqual(['1']);
    for (const look of [() => readIds(shop), () => listSubscriptions(shop), () => shop.tracking.journeys(['1'])])
      await expect(look()).rejects.toMatchObject(DENIED);
    expect((await fetch(`${http}/metrics`, { headers: bearer('publish') })).status).toBe(403);
  });

  it("is held to a type's rules, and hears the reply to its own request", async () => {
    const { as, declare, broker } = await serving();
    await declare({ 'Order.*': { public: true, schema: { type: 'number' } } });
    await subscribe(broker, 's', { patterns: ['Order.*'] });
    await work(broker, 's', ({ stored }) => stored.data * 2);
    const shop = await as('publish');
    const ask = (json) => request(shop, { type: 'Order.quote', payload: { json } }, {}, testSignal());
    expect(await ask('21')).toBe('42');
    await expect(ask('"x"')).rejects.toMatchObject({ facts: { failedRules: [{ rule: 'type' }] } });
  });
});

describe('a consume key', () => {
  it('does what an application does through the SDK', async () => {
    const { url, broker } = await serving();
    const client = connect({ url, apiKey: 'consume-secret' });
    onTestFinished(() => client.close());
    const seen = [];
    const named = client.on('Order.*', (order) => client.send('Invoice.created', order), { name: 'billing' });
    client.on('Invoice.*', (invoice) => void seen.push(invoice));
    await named.pause();
    expect((await findSubscription(broker, 'billing')).pause.by).toMatch(/^key consume \(/);
    await client.send('Order.created', 7);
    await named.resume();
    await expect.poll(() => seen).toEqual([7]);
    await client.close();
    expect(await listSubscriptions(broker)).toMatchObject([{ name: 'billing', pending: 0, workers: 0 }]);
    expect((await auditOf(broker)).map(({ action }) => action)).toEqual(['sub resume', 'sub pause']);
  });

  it('runs schedules of its own, and builds a projector again', async () => {
    const { url, broker, as } = await serving();
    const problems = [];
    const client = connect({ url, apiKey: 'consume-secret', log: (message) => problems.push(message) });
    onTestFinished(() => client.close());
    await fill(broker, 3, { stream: 'order-1' });
    const counting = { name: 'counts', category: 'order', initialState: () => 0 };
    const first = client.projector({ ...counting, evolve: (count) => count + 1 });
    await expect.poll(() => first.get('order-1')).toBe(3);
    await first.stop();
    const second = client.projector({ ...counting, startFrom: 'beginning', evolve: (count) => count + 10 });
    await expect.poll(() => second.get('order-1')).toBe(30);
    await second.stop();
    await deleteSubscription(broker, 'counts');
    const third = client.projector({ ...counting, evolve: (count) => count + 100 });
    await expect.poll(() => third.get('order-1')).toBe(300);
    await new Promise((resolve) => client.every('* * * * * *', resolve, { catchUp: true }));
    expect(problems).toEqual([]);

    await addSchedule(broker, { name: 'nightly', schedule: '0 3 * * *' });
    const { records, subscriptions } = await as('consume');
    await expect(records.write({ space: 'schedules', key: 'nightly', value: null })).rejects.toMatchObject(DENIED);
    await expect(subscriptions.seek('counts', 'end', 'settings')).rejects.toMatchObject(DENIED);
  });

  it("leaves other subscriptions, and an operator's settings, alone", async () => {
    const { as, broker } = await serving();
    await subscribe(broker, 's', { settings: { maxAttempts: 9 } });
    const app = await as('consume');
    await expect(pauseSubscription(app, 's')).rejects.toThrow('runs no worker');
    await declareSubscription(app, { name: 's', patterns: ['A.*'], layers: { code: { maxAttempts: 2 } } });
    await work(app, 's');
    const { definition, revision } = await app.subscriptions.get('s');
    const changes = [
      () => deleteSubscription(app, 's'),
      () => app.subscriptions.remove('s'),
      () => app.subscriptions.put({ ...definition, temporary: true }, { revision }),
      () => app.subscriptions.put({ ...definition, layers: {} }, { revision }),
    ];
    for (const change of changes) await expect(change()).rejects.toMatchObject(DENIED);
  });

  it("commits its own projector's documents, and no other record", async () => {
    const { as, broker } = await serving();
    await subscribe(broker, 's');
    await fill(broker, 1);
    const { delivery } = await as('consume');
    const { token } = await delivery.claim(worker, { count: 1, bytes: 1 }, testSignal());
    const settle = (space) => delivery.settle(token, [{ index: 0, kind: 'done' }], [{ space, key: 'k', value: '1' }]);
    for (const space of ['settings', 'audit', 'documents/other'])
      await expect(settle(space)).rejects.toMatchObject(DENIED);
    expect(await settle('documents/s')).toBe('ok');
  });
});

describe('the audit', () => {
  it("has the key's name and the server's time, whatever a client says", async () => {
    const { as, broker } = await serving();
    const before = Date.now();
    await runAudited(await as('operate'), { action: 'sub seek', by: 'root', at: 1 }, async () => 7);
    const [entry] = await auditOf(broker);
    expect(entry).toMatchObject({ by: 'key operate (root)', outcome: 'done', result: 7 });
    expect(entry.at).toBeGreaterThanOrEqual(before);
  });

  it('cannot be changed or emptied by any key', async () => {
    const { as, broker } = await serving();
    await subscribe(broker, 's');
    const [{ key, value }] = await broker.records.list('audit', {}, 1);
    const { records, subscriptions, delivery } = await as('operate');
    const changes = [
      () => records.write({ space: 'audit', key, value: null }),
      () => records.write({ space: 'audit', key, value: value.replace('sub create', 'nothing') }),
      () => subscriptions.seek('s', 'end', 'audit'),
      () => delivery.settle('token', [], [{ space: 'audit', key, value: null }]),
    ];
    for (const change of changes) await expect(change()).rejects.toMatchObject(DENIED);
    expect(await broker.records.list('audit', {}, 5)).toMatchObject([{ key, value }]);
  });

  it('records a change that a client made without saying so', async () => {
    const { as, broker } = await serving();
    await declareSubscription(broker, { name: 's', patterns: ['*'] });
    await (await as('operate')).subscriptions.remove('s');
    expect(await auditOf(broker)).toMatchObject([{ by: 'key operate', action: 'subscriptions.remove', resource: 's' }]);
  });
});

describe('web pages', () => {
  it('are refused unless their origin is listed', async () => {
    const origin = 'https://ops.example';
    const { post, url, http } = await serving({ anonymousRead: true, origins: [origin] });
    const from = (page) => ({ headers: { origin: page, 'ce-type': 'A.b' } });
    expect((await post('', from('https://other.example'))).status).toBe(403);
    expect((await post('', from(origin))).headers.get('access-control-allow-origin')).toBe(origin);
    expect((await fetch(`${http}/events`, { method: 'OPTIONS', headers: { origin } })).status).toBe(204);
    const tailFrom = (page, role = null) => bareSocket(`${url}/events`, 'cloudevents.json', role, { origin: page });
    for (const page of ['https://other.example', 'null', http]) await expect(tailFrom(page)).rejects.toThrow('403');
    await tailFrom(origin);
    await tailFrom(http, 'read');
  });
});
