// The plain loop that an operator would write to filter the encoded entries of a Redis stream. Arguments: PORT KEY FORMAT
import { once } from 'node:events';
import { Redis } from 'ioredis';
import { FORMATS } from '../order-formats.js';

const [port, key, format] = process.argv.slice(2);
const redis = new Redis(Number(port), '127.0.0.1');
const { decode } = await FORMATS[format]();

for (let from = '-'; ; ) {
  const entries = await redis.xrangeBuffer(key, from, '+', 'COUNT', 1000);
  if (entries.length === 0) break;
  let lines = '';
  for (const [id, [, body]] of entries) {
    const data = decode(body);
    if (data.total > 900) lines += `${JSON.stringify({ id: String(id), data })}\n`;
  }
  if (!process.stdout.write(lines)) await once(process.stdout, 'drain');
  from = `(${entries.at(-1)[0]}`;
}
redis.disconnect();
