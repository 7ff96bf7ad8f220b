// Prints the p99 milliseconds from a publish until a tail in another process prints it: latency.js evt | nats PORT
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { jetstream, jetstreamManager } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import { send } from '../../dist/sdk.js';

const WARM_UP = 300;
const SAMPLES = 1500;
const [side, port] = process.argv.slice(2);
const nats = port && (await connect({ servers: `127.0.0.1:${port}` }));

if (side === 'nats-tail') {
  const messages = await (await jetstream(nats).consumers.get('LATENCY')).consume();
  console.error('Tailing');
  for await (const message of messages) console.log(message.string());
}

if (nats) await (await jetstreamManager(nats)).streams.add({ name: 'LATENCY', subjects: ['latency'] });
const client = nats && jetstream(nats);
const publish = nats
  ? (data) => client.publish('latency', JSON.stringify(data))
  : (data) => send('Latency.probe', data);
const tail = spawn(
  process.execPath,
  nats ? [import.meta.filename, 'nats-tail', port] : [join(import.meta.dirname, '../../bin/evt.js'), 'tail'],
);
await once(tail.stderr, 'data');
const lines = createInterface({ input: tail.stdout });
const times = [];
for (let sample = -WARM_UP; sample < SAMPLES; sample++) {
  const started = performance.now();
  await Promise.all([
    once(lines, 'line').then(() => sample >= 0 && times.push(performance.now() - started)),
    publish({ sample, pad: 'x'.repeat(200) }),
  ]);
  await sleep(2);
}
tail.kill();
console.log(times.sort((a, b) => a - b)[Math.floor(SAMPLES * 0.99)]);
process.exit();
