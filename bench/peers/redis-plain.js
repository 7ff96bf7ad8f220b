// The plain loops that an operator would write with ioredis. Arguments: PORT VERB KEY
import { once } from 'node:events';
import { Redis } from 'ioredis';

const [port, verb, key] = process.argv.slice(2);
const redis = new Redis(Number(port), '127.0.0.1');

async function tail() {
  for (let from = '-'; ; ) {
    const entries = await redis.xrange(key, from, '+', 'COUNT', 1000);
    if (entries.length === 0) return;
    const lines = entries.map(([id, fields]) => `${JSON.stringify({ id, fields })}\n`);
    if (!process.stdout.write(lines.join(''))) await once(process.stdout, 'drain');
    from = `(${entries.at(-1)[0]}`;
  }
}

async function replay() {
  let replayed = 0;
  for (let from = '-'; ; ) {
    const pending = await redis.xpending(key, 'billing', from, '+', 1000);
    if (pending.length === 0) return console.log(replayed);
    const claims = redis.pipeline();
    for (const [id, owner, , deliveries] of pending)
      if (deliveries >= 3) claims.xclaim(key, 'billing', owner, 0, id, 'IDLE', 3_600_000, 'RETRYCOUNT', 0, 'JUSTID');
    replayed += (await claims.exec()).length;
    from = `(${pending.at(-1)[0]}`;
  }
}

await { tail, replay }[verb]();
redis.disconnect();
