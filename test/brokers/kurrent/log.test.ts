import { binaryEvent, jsonEvent } from '@kurrent/kurrentdb-client';
import { describe, expect, it } from 'vitest';
import { publish } from '../../../src/core/publishing/publish.js';
import { tail } from '../../../src/core/reading/tail.js';
import { event, open, read, testSignal } from '../../support/broker.js';
import { evt, json, ok, start } from '../../support/cli.js';
import { freePort } from '../../support/free-port.js';
import { startDouble, startKurrent, upTo } from './server.js';

const numbersIn = (found) => found.map(({ json }) => JSON.parse(json).data.n);

describe('reading KurrentDB', () => {
  it('reads $all, a category and a stream, from any start', async () => {
    const { url, unique, stream, type, append } = await startKurrent();
    await append([1, 2]);
    await append([3], `${unique}-2`);
    await append([4], `${unique}s-1`);
    await append([5]);
    const broker = await open(url);
    const all = await read(broker, { patterns: [type] });
    expect(all.map(({ streamVersion }) => streamVersion)).toEqual([0, 1, 0, 0, 2]);
    for (const [scope, numbers] of [
      [{ patterns: [type] }, [1, 2, 3, 4, 5]],
      [{ category: unique }, [1, 2, 3, 5]],
      [{ stream }, [1, 2, 5]],
    ] as const) {
      const expectFrom = async (options, wanted: number[]) =>
        expect(numbersIn(await read(broker, { ...scope, ...options })), JSON.stringify([scope, options])).toEqual(
          wanted,
        );
      await expectFrom({ start: 'end' }, []);
      for (const [index, { position, receivedAt }] of all.entries()) {
        await expectFrom(
          { start: { after: position } },
          numbers.filter((n) => n > index + 1),
        );
        await expectFrom(
          { start: { at: position } },
          numbers.filter((n) => n > index),
        );
        await expectFrom(
          { through: position },
          numbers.filter((n) => n <= index + 1),
        );
        await expectFrom({ last: index + 1 }, numbers.slice(-index - 1));
        await expectFrom(
          { start: { time: receivedAt } },
          numbers.filter((n) => all[n - 1].receivedAt >= receivedAt),
        );
        await expectFrom(
          { until: receivedAt },
          numbers.filter((n) => all[n - 1].receivedAt <= receivedAt),
        );
      }
    }
    expect(await read(broker, { stream: `${unique}-none`, last: 3 })).toEqual([]);
  });

  it('runs from history into live events with no gap or repeat', async () => {
    const { on, unique, stream, append } = await startKurrent();
    await append([1, 2]);
    const tails = [
      `--category ${unique} --from beginning --count 4`,
      `--stream ${stream} --last 1 --count 3`,
      `--stream ${stream} --count 2`,
    ].map((flags) => start(on(`tail ${flags}`)));
    for (const running of tails) await running.said('Tailing');
    await append([3, 4]);
    await Promise.all(tails.map(({ ended }) => ended));
    expect(tails.map(({ records }) => records.map(({ data }) => data.n))).toEqual([
      [1, 2, 3, 4],
      [2, 3, 4],
      [3, 4],
    ]);
  });

  it('ends a following read at --until', async () => {
    const { url, stream, append } = await startKurrent();
    await append([1]);
    expect(
      numbersIn(await read(await open(url), { stream, follow: true, start: 'beginning', until: Date.now() + 100 })),
    ).toEqual([1]);
  });

  it("shows the native client's events, with their metadata as extensions", async () => {
    const { on, client, stream } = await startKurrent();
    const metadata = { $correlationId: 'c-1', userId: 7, type: 'web', roles: ['a'], none: null };
    const first = jsonEvent({ type: 'OrderPlaced', data: { n: 1 }, metadata });
    await client.appendToStream(stream, [
      first,
      binaryEvent({ type: 'Blob', data: Uint8Array.of(255, 0), metadata: Uint8Array.of(1) }),
    ]);
    const common = {
      specversion: '1.0',
      source: '/kurrentdb',
      stream,
      time: expect.any(String),
      id: expect.any(String),
    };
    expect(await json(on('tail --no-follow --stream', stream))).toEqual([
      {
        ...common,
        id: first.id,
        type: 'OrderPlaced',
        datacontenttype: 'application/json',
        correlationid: 'c-1',
        userid: 7,
        metatype: 'web',
        roles: '["a"]',
        data: { n: 1 },
      },
      {
        ...common,
        type: 'Blob',
        datacontenttype: 'application/octet-stream',
        metadatabase64: 'AQ==',
        data_base64: '/wA=',
      },
    ]);
  });

  it('lists streams, without deleted ones', async () => {
    const { url, client, unique, stream, append } = await startKurrent();
    for (const name of [`${unique}-2`, stream, `${unique}-3`]) await append([1, 2], name);
    await client.deleteStream(`${unique}-2`);
    const { streams } = await open(url);
    expect(await streams.list({ category: unique }, 1)).toMatchObject([{ name: stream, version: 1 }]);
    expect(await streams.list({ category: unique, after: stream }, 1)).toMatchObject([{ name: `${unique}-3` }]);
  });

  it('reads a stream by version', async () => {
    const { on, stream, append } = await startKurrent();
    await append([1, 2, 3]);
    expect((await ok(on('stream read -o data', stream, '--from', '1'))).records).toEqual([{ n: 2 }, { n: 3 }]);
  });

  it('refuses a position that is not one', async () => {
    const { on } = await startKurrent();
    for (const position of ['17', 'C:999999999999999/P:999999999999999'])
      expect((await evt(on('tail --from', position))).code).toBe(2);
  });
});

describe('appending to KurrentDB', () => {
  it('gives events back as they went in, and in a form that the native client reads', async () => {
    const { on, client, stream } = await startKurrent();
    const head = (id: number) => `{"specversion":"1.0","id":"${stream}-${id}","source":"/shop","type":"Order.created"`;
    const lines = [
      `${head(1)},"time":"2027-01-01T10:00:00.123456789+01:00","correlationid":"c","stream":"${stream}","data":{"z":9007199254740993,"a":1.10}}`,
      `${head(2)},"stream":"${stream}","data":null}`,
      `${head(3)},"stream":"${stream}","data_base64":"MQ=="}`,
      `${head(4)},"datacontenttype":"text/plain","stream":"${stream}","data":"注文"}`,
      `${head(5)},"stream":"${stream}"}`,
    ];
    await ok(on('publish --file -'), { input: lines.join('\n') });
    expect((await ok(on('tail --no-follow --stream', stream))).lines).toEqual(lines);
    const { value } = await client.readStream(stream).next();
    expect(value.event).toMatchObject({
      type: 'Order.created',
      isJson: true,
      data: { a: 1.1 },
      metadata: { $correlationId: 'c' },
    });
  });

  it('honours an expected version', async () => {
    const { on, stream } = await startKurrent();
    const attempt = (version: string) =>
      evt(on('publish Order.created -o json --stream', stream, '--expect-version', version));
    expect((await attempt('exists')).code).toBe(5);
    expect((await attempt('none')).records).toMatchObject([{ streamVersion: 0 }]);
    expect((await attempt('0')).records).toMatchObject([{ streamVersion: 1 }]);
    const { code, stderr } = await attempt('0');
    expect([code, JSON.parse(stderr).actualVersion]).toEqual([5, 1]);
  });

  it('splits a large publish, keeps the order across streams, and stores a repeat once', async () => {
    const { url, unique, stream } = await startKurrent();
    const broker = await open(url);
    const events = upTo(8).map((n) =>
      event(`${unique}-${n}`, { data: { n, pad: 'x'.repeat(300_000) }, stream: n === 6 ? `${unique}-2` : stream }),
    );
    await publish(broker, events);
    await publish(broker, events.slice(-1));
    expect(numbersIn(await read(broker, { category: unique }))).toEqual(upTo(8));
  });

  it('refuses an event without a stream, with a delay or for one subscription', async () => {
    const { url, stream } = await startKurrent();
    const broker = await open(url);
    await expect(publish(broker, [event(1, { stream }), event(2)])).rejects.toMatchObject({ kind: 'invalid' });
    for (const draft of [{ delayMs: 5 }, { stream, target: 'billing' }])
      await expect(publish(broker, [event(3, draft)])).rejects.toMatchObject({ kind: 'unsupported' });
    expect(await read(broker, { stream })).toEqual([]);
  });
});

describe('faults of KurrentDB, on the double', () => {
  it('subscribes again after an outage, and misses nothing that was written meanwhile', async () => {
    const server = await startDouble();
    const write = (n: number) =>
      server.log.append(server.stream, { type: server.type, data: Buffer.from(`{"n":${n}}`) });
    write(0);
    const tails = [start(server.on('tail --count 3')), start(server.on('tail --count 3 --stream', server.stream))];
    for (const running of tails) await running.said('Tailing');
    for (const n of [1, 2]) {
      server.stop();
      write(n);
      await server.start();
      for (const running of tails) await expect.poll(() => running.lines.length).toBe(n);
    }
    write(3);
    for (const running of tails) {
      await running.ended;
      expect([running.code, running.records.map(({ data }) => data.n)]).toEqual([0, [1, 2, 3]]);
      expect(running.stderr).toContain('Connected again');
    }
  });

  it('holds the server back while a reader stalls', async () => {
    const { url, log, stream, type } = await startDouble();
    const data = Buffer.from(JSON.stringify('x'.repeat(100_000)));
    for (let n = 0; n < 500; n++) log.append(stream, { type, data });
    const broker = await open(url);
    let count = 0;
    for await (const page of await tail(broker, { follow: false }, testSignal())) {
      count += page.count;
      await broker.subscriptions.list();
      expect(log.served - count).toBeLessThan(150);
    }
    expect(count).toBe(500);
  });

  it("leaves out the server's own events, and resolves the links of a stream that is named", async () => {
    const { url, log, stream, unique, append } = await startDouble();
    await append([1]);
    log.append(`$ce-${unique}`, { type: '$>', data: Buffer.from(`0@${stream}`) });
    log.append('$stats', { type: 'Stats', data: Buffer.from('{}') });
    const broker = await open(url);
    for (const scope of [{}, { last: 1 }, { stream: '$all' }, { stream: `$ce-${unique}` }])
      expect(numbersIn(await read(broker, scope))).toEqual([1]);
  });

  it('exits 3 when it is denied or the server is away, and never shows the password', async () => {
    const { url, log } = await startDouble();
    log.denied.add('$all').add('order-1');
    const secret = url.replace('://', '://ops:hunter2@');
    const away = `esdb://ops:hunter2@127.0.0.1:${await freePort()}?tls=false`;
    for (const [words, target, code, text] of [
      ['tail', secret, 3, 'read $all'],
      ['publish A.b --stream order-1', secret, 3, 'append to order-1'],
      ['sub list', away, 3, 'Cannot reach'],
      ['tail --no-follow', away, 3, 'Cannot reach'],
      ['sub list', `${secret}&tsl=true`, 2, '"tsl"'],
      ['sub list', `${secret}&keepAliveTimeout=soon`, 2, 'soon'],
      ['sub list', secret.replace('@', '@@'), 2, 'Percent-encode'],
    ] as const) {
      const result = await evt([...words.split(' '), '--url', target]);
      expect([result.code, result.stderr], words).toEqual([code, expect.stringContaining(text)]);
      expect(result.stderr).not.toMatch(/hunter2|deprecated/);
    }
  });
});
