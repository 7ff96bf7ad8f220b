// An application: sdk.js send FILE | handle | handle-async | request COUNT
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { $, close, idle, on, request, send } from '../../dist/sdk.js';

const IN_FLIGHT = 1000;

async function sendAll(file) {
  const window = new Array(IN_FLIGHT);
  let sent = 0;
  for await (const line of createInterface({ input: createReadStream(file) })) {
    const { type, data, id, source, subject, correlationid } = JSON.parse(line);
    await window[sent % IN_FLIGHT];
    window[sent++ % IN_FLIGHT] = send(type, data, { id, source, subject, correlationId: correlationid });
  }
  await Promise.all(window);
  return sent;
}

async function handleAll(wrap) {
  let handled = 0;
  on(
    '*',
    wrap(() => void handled++),
    { from: 'beginning' },
  );
  await idle({ timeout: '10m' });
  return handled;
}

async function requestAll(count) {
  on($.Price.quote, (n) => n + 1);
  let answer = 0;
  while (answer < Number(count)) answer = await request($.Price.quote, answer);
  return answer;
}

const verbs = {
  send: sendAll,
  handle: () => handleAll((count) => count),
  'handle-async': () => handleAll((count) => async () => count()),
  request: requestAll,
};
console.log(await verbs[process.argv[2]](process.argv[3]));
await close();
