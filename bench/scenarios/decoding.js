import { createReadStream, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { Redis } from 'ioredis';
import { EVT, script } from '../harness.js';
import { AVRO, FORMATS, PROTO } from '../order-formats.js';

/** Adds each event's data to a stream, and returns how many of them the filter must select. */
async function fill(client, key, file, encode) {
  let pipeline = client.pipeline();
  let matches = 0;
  for await (const line of createInterface({ input: createReadStream(file) })) {
    const { data } = JSON.parse(line);
    if (data.total > 900) matches++;
    if (pipeline.xadd(key, '*', 'data', encode(data)).length < 1000) continue;
    await pipeline.exec();
    pipeline = client.pipeline();
  }
  await pipeline.exec();
  return matches;
}

export default async function decoding(bench) {
  const { port, stop } = await bench.redis();
  const client = new Redis(port, '127.0.0.1', { protocol: 2 });
  const [proto, avro] = [bench.path('order.proto'), bench.path('order.avsc')];
  writeFileSync(proto, PROTO);
  writeFileSync(avro, JSON.stringify(AVRO));
  const flags = { gzip: '', Avro: `--decode avro:${avro}`, protobuf: `--decode proto:${proto}#Order` };

  for (const [format, load] of Object.entries(FORMATS)) {
    const { encode } = await load();
    const tailOf = (key) =>
      `${EVT} --url redis://127.0.0.1:${port} tail ${key} --no-follow --where 'data.total > 900' ${flags[format]}`;
    for (const [label, count, pad] of [
      [format, bench.count, 0],
      [`64 KiB of ${format}`, bench.scaled(5000), 65_536],
    ]) {
      const prints = await fill(client, 'orders', bench.events(count, pad), encode);
      const timing = (command) => () => bench.time(`${command} | wc -l`, { prints, runs: 1 });
      const [seconds, peerSeconds] = await bench.inTurns(
        timing(tailOf('orders')),
        timing(`${script('peers/decode-plain.js')} ${port} orders ${format}`),
      );
      bench.faster(`\`tail --where\` on ${label}`, { count, seconds, peer: 'plain loop', peerSeconds, target: 1 });
      await client.del('orders');
    }
    await bench.memoryGrowth(`\`tail --where\` on ${format}`, bench.count, async (count) => {
      await client.del('orders');
      await fill(client, 'orders', bench.events(count), encode);
      return `${tailOf('orders')} | wc -l`;
    });
    await client.del('orders');
  }
  client.disconnect();
  await stop();
}
