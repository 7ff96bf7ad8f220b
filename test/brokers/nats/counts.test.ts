import fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { storeOn } from '../../../src/brokers/nats/own/layout.js';
import { parseAddress } from '../../../src/brokers/nats/wire/address.js';
import { NatsClient } from '../../../src/brokers/nats/wire/client.js';
import { countOnServer } from '../../../src/brokers/nats/wire/count.js';
import { countAll, countInOnePass } from '../../../src/brokers/nats/wire/count-many.js';
import { FilterTree } from '../../../src/brokers/nats/wire/filter-tree.js';
import { scan } from '../../../src/brokers/nats/wire/scanner.js';
import { subjectMatches } from '../../../src/brokers/nats/wire/subjects.js';
import { publish } from '../../../src/core/publishing/publish.js';
import { listSubscriptions } from '../../../src/core/subscriptions/find.js';
import { event, failPending, fill, open, subscribe } from '../../support/broker.js';
import { freshNats, NATS_SERVER } from '../../support/nats.js';

const dotted = (...tokens: string[]) =>
  fc.array(fc.constantFrom(...tokens), { minLength: 1, maxLength: 3 }).map((all) => all.join('.'));
const filters = fc.tuple(dotted('a', 'b', '*'), fc.constantFrom('', '.>')).map((parts) => parts.join(''));

it('finds the filters that a subject fits', () => {
  fc.assert(
    fc.property(fc.uniqueArray(filters), dotted('a', 'b', 'c'), (all, subject) => {
      const tree = new FilterTree<string>();
      for (const filter of all) tree.at(filter, () => filter);
      expect(tree.matching(subject).sort()).toEqual(all.filter((filter) => subjectMatches(filter, subject)).sort());
    }),
  );
});

describe.skipIf(!NATS_SERVER)('counting on NATS', () => {
  it('gives the true count and first message, from the server and from one pass', async () => {
    const url = await freshNats();
    const types = fc.sample(dotted('a', 'b', 'c'), { numRuns: 300, seed: 1 });
    await publish(
      await open(url),
      types.map((type, index) => event(index, { type })),
    );
    const client = await NatsClient.open(parseAddress(url), {});
    onTestFinished(() => client.close());
    const { log } = storeOn(client);
    const anySeq = fc.oneof(fc.nat(300), fc.constantFrom(0, 300));
    const queries = fc.sample(fc.tuple(filters, anySeq, anySeq), { numRuns: 60, seed: 2 }).map(([filter, a, b]) => ({
      filter: `evt.event.normal.${filter}`,
      after: Math.min(a, b),
      through: Math.max(a, b),
    }));
    const expected = queries.map(({ filter, after, through }) => {
      const seqs = types.flatMap((type, index) =>
        index >= after && index < through && subjectMatches(filter, `evt.event.normal.${type}`) ? [index + 1] : [],
      );
      return [seqs.length, seqs[0]];
    });
    const fromServer = [];
    const { state } = await log.info();
    for (const query of queries) fromServer.push(await countOnServer(log, state, query));
    const chosen = await countAll(log, state, queries);
    for (const messageCounts of [fromServer, await countInOnePass(log, queries), chosen])
      expect(messageCounts.map(({ count, first }) => [count, first?.seq])).toEqual(expected);
  });

  it('lists many subscriptions as the embedded broker does, at first and as events arrive', async () => {
    const brokers = [await open(await freshNats()), await open('memory:')];
    let published = 0;
    const add = async (count: number, draft = {}) => {
      const events = Array.from({ length: count }, () => {
        const n = published++;
        return event(n, { type: `Team${n % 7}.kind${n % 5}`, data: { n: n % 10 }, ...draft });
      });
      for (const broker of brokers) await publish(broker, events);
    };
    for (let n = 0; n < 40; n++) {
      await add(40);
      const patterns = [[`Team${n % 8}.*`], ['*'], [`*.kind${n % 5}`, 'Team1.kind1'], ['**.kind2']][n % 4];
      for (const broker of brokers) {
        await subscribe(broker, `s${n}`, { patterns, where: n % 3 === 0 ? 'data.n > 6' : undefined });
        if (n === 5) await failPending(broker, 's1');
      }
    }
    for (const more of [() => {}, () => add(3), () => add(700), () => add(20, { stream: 'cart-1' })]) {
      await more();
      const [listed, expected] = await Promise.all(brokers.map(listSubscriptions));
      const facts = ({ name, pending, pendingExact, dead, position }) => [name, pending, pendingExact, dead, position];
      expect(listed.map(facts)).toEqual(expected.map(facts));
    }
  });

  it('counts and reads a backlog of many rare types, which early 2.9 servers miscount by chance', async () => {
    const url = await freshNats();
    const broker = await open(url);
    const types = fc.sample(fc.nat(599), { numRuns: 2400, seed: 3 }).map((n) => `${n < 60 ? 'Few' : 'Many'}.kind${n}`);
    await publish(
      broker,
      types.map((type, index) => event(index, { type })),
    );
    const names = ['Few', 'Many'];
    for (const name of names) await subscribe(broker, name, { patterns: [`${name}.*`], from: { after: '1500' } });
    const expected = names.map((name) => [types.slice(1500).filter((type) => type.startsWith(name)).length, true]);
    const client = await NatsClient.open(parseAddress(url), {});
    onTestFinished(() => client.close());
    const { log } = storeOn(client);
    const publishSpy = vi.spyOn(client, 'publish');
    for (let again = 1; again <= 8; again++) {
      let read = 0;
      for await (const { length } of scan(log, { after: 1500, through: 2400 }, { filter: 'evt.event.*.Few.>' }))
        read += length;
      // A second pull would find nothing, and might never be answered.
      const pulls = publishSpy.mock.calls.filter(([subject]) => subject.includes('.MSG.NEXT.'));
      expect([read, pulls.length]).toEqual([expected[0][0], again]);
      const listed = await listSubscriptions(await open(url));
      expect(listed.map(({ pending, pendingExact }) => [pending, pendingExact])).toEqual(expected);
    }
  });

  it('counts nothing twice that arrives while it counts', async () => {
    const url = await freshNats();
    const [broker, other] = [await open(url), await open(url)];
    await subscribe(broker, 'all');
    await fill(broker, 600);
    let isFlooding = true;
    const flood = (async () => {
      for (let n = 0; n < 300; n++) await publish(other, [event(`late-${n}`)]);
      isFlooding = false;
    })();
    while (isFlooding) await listSubscriptions(broker);
    await flood;
    expect(await listSubscriptions(broker)).toMatchObject([{ pending: 900, pendingExact: true }]);
  });
});
