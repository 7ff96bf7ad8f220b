import { join } from 'node:path';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import { fill, idsTo, letters, open, readIds, subscribe } from '../support/broker.js';
import { evt, json, ok, start, startProgram } from '../support/cli.js';
import { linesInHome, ROOT, writeInHome } from '../support/files.js';

const program = (name: string, source: string) =>
  writeInHome(
    name,
    `import { appendFileSync } from 'node:fs';\nimport { send } from '${join(ROOT, 'dist/sdk.js')}';\n${source}`,
  );

it('loses no acknowledged event while publishers and workers are killed at random', async () => {
  const broker = await open();
  await subscribe(broker, 's', { settings: { initialDelayMs: 1 } });
  const publisher = program(
    'publisher.mjs',
    `
    for (;;) {
      const sent = await Promise.all(Array.from({ length: 50 }, (_, n) => send('A.b', n)));
      appendFileSync('acknowledged', '\\n' + sent.map(({ id }) => id).join('\\n') + '\\n');
      await new Promise((resolve) => setTimeout(resolve, 10));
    }`,
  );
  const handler = program(
    'handler.mjs',
    `
    export default async (n, { event }) => {
      await new Promise(setImmediate);
      if (n === 13) throw new Error('unlucky');
      appendFileSync('handled', event.id + '\\n');
    };`,
  );
  const launch = (slot: number) =>
    slot < 2 ? startProgram(process.execPath, [publisher]) : start(['sub', 'run', 's', '--module', handler]);
  const running = [0, 1, 2, 3].map(launch);
  // A kill can cut a line short.
  const acknowledged = () => linesInHome('acknowledged').filter((id) => id.length === 36);
  const moments = fc.sample(fc.tuple(fc.nat(3), fc.integer({ min: 200, max: 1500 })), 200);
  let kills = 0;
  for (let count = 0; count < 20_000; kills++) {
    const [slot, more] = moments[kills];
    await expect.poll(() => acknowledged().length, { interval: 5 }).toBeGreaterThan(count + more);
    await running[slot].stop('SIGKILL');
    expect(running[slot].code).toBeNull();
    running[slot] = launch(slot);
    count = acknowledged().length;
  }
  await Promise.all(running.map((each) => each.stop('SIGKILL')));
  await ok(['sub', 'run', 's', '--module', handler, '--drain']);

  const finished = new Set([
    ...linesInHome('handled'),
    ...(await letters(broker)).map((letter) => JSON.parse(letter.json).id),
  ]);
  expect(kills).toBeGreaterThan(5);
  expect([...acknowledged(), ...(await readIds(broker))].filter((id) => !finished.has(id))).toEqual([]);
});

it.each([[{}], [{ ordered: true }], [{ maxAttempts: 1 }]])(
  'makes a dead letter of an event that kills its worker, and of no neighbour, with %j',
  async (settings) => {
    const broker = await open();
    await subscribe(broker, 's', { settings });
    await fill(broker, 300);
    const handler = program(
      'handler.mjs',
      `
    export default async ({ n }) => {
      await new Promise(setImmediate);
      if (n === '150') process.kill(process.pid, 'SIGKILL');
      appendFileSync('handled', n + '\\n');
    };`,
    );
    let crashes = 0;
    while ((await evt(['sub', 'run', 's', '--module', handler, '--drain'])).code !== 0)
      expect(++crashes).toBeLessThan(6);
    expect(await json('dlq list')).toMatchObject([
      { event: { id: '150' }, error: expect.stringContaining('worker died') },
    ]);
    expect(new Set(linesInHome('handled'))).toEqual(new Set(idsTo(300).filter((id) => id !== '150')));
  },
);

it('starves no worker and shows no lock error with 16 writers and a large file going in', async () => {
  const large = idsTo(100_000).map(
    (id) => `{"specversion":"1.0","id":"${id}","source":"/file","type":"Bulk.item","data":"${'x'.repeat(200)}"}`,
  );
  writeInHome('large.jsonl', large.join('\n'));
  const writer = program(
    'writer.mjs',
    `
    let open = true;
    process.stdin.on('end', () => { open = false; }).resume();
    let sent = 0;
    for (; open || sent === 0; sent++) await send('Small.item', sent);
    console.log(sent);`,
  );
  // The writers also race to create the store.
  const writers = Array.from({ length: 16 }, () => startProgram(process.execPath, [writer], { input: null }));
  await ok('sub create s Small.* --from beginning');
  const worker = start(['sub', 'run', 's', '--module', writeInHome('handler.mjs', 'export default () => {};')]);
  const broker = await open();
  const handled = async () => (await findSubscription(broker, 's')).handled;
  await expect.poll(handled).toBeGreaterThan(0);

  const before = await handled();
  expect(await json('publish --file large.jsonl')).toEqual([{ published: 100_000, duplicates: 0 }]);
  expect(await handled()).toBeGreaterThan(before);
  for (const { child } of writers) child.stdin.end();
  await Promise.all(writers.map(({ ended }) => ended));
  expect(writers.map(({ code, stderr }) => [code, stderr])).toEqual(writers.map(() => [0, '']));
  await expect.poll(handled).toBe(writers.reduce((sum, { stdout }) => sum + Number(stdout), 0));
  expect(worker.stderr).toMatch(/^Running.*\n$/);
});
