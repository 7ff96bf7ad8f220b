import { describe } from 'vitest';
import { REDIS_SERVER, startRedis } from '../../support/redis.js';
import { conservesMessages } from './property.js';

describe.skipIf(!REDIS_SERVER)('on Redis', () =>
  conservesMessages(async (random) => {
    const redis = await startRedis();
    const { client } = redis;
    const groups = ['billing', 'email', 'search'].slice(0, 1 + random.below(3)).map((group) => ({
      key: random.oneOf('orders', 'orders', 'refunds'),
      group,
      reclaims: random.oneOf(true, false),
    }));
    const nameOf = ({ key, group }) => `${key}/${group}`;
    for (const { key, group } of groups) await redis.group(key, group);
    return {
      url: redis.url,
      consumers: groups.map(nameOf),
      async publish(n) {
        const { key } = random.oneOf(...groups);
        await client.xadd(key, '*', 'tenant', 'acme', 'data', `{"n":${n}}`);
        return groups.filter((one) => one.key === key).map(nameOf);
      },
      async work(name, handle) {
        const { key, group, reclaims } = groups.find((one) => nameOf(one) === name);
        const claim = (id) => client.xclaim(key, group, 'worker-2', 0, id);
        const entries = [];
        // A worker that reclaims gives up on an entry after its third delivery.
        for (const [id, deliveries] of reclaims ? await redis.pending(key, group) : [])
          if (deliveries < 3) entries.push(...(await claim(id)));
        for (const [id, fields] of [...entries, ...(await redis.read(key, group, '>'))]) {
          if (handle(JSON.parse(fields[3])) === 'succeeds') await client.xack(key, group, id);
          else if (reclaims) for (let again = 0; again < 2; again++) await claim(id);
        }
        await redis.wait(key, group, 600_000);
      },
    };
  }),
);
