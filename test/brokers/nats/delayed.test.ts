import { expect, it, onTestFinished, vi } from 'vitest';
import { publish } from '../../../src/core/publishing/publish.js';
import { drained, event, fill, idsTo, open, subscribe, work } from '../../support/broker.js';
import { freshNats, NATS_SERVER, natsClient } from '../../support/nats.js';

it.skipIf(!NATS_SERVER)('keeps many delayed events in few messages, and delivers them in order when due', async () => {
  const url = await freshNats();
  const broker = await open(url);
  await subscribe(broker, 's', { settings: { ordered: true } });
  await fill(broker, 16_000, { delayMs: 3_600_000 });
  await publish(broker, [event('now')]);
  const first = await work(broker, 's');
  await expect.poll(() => first.seen).toEqual(['now']);
  await first.worker.stop();
  const { streams } = (await natsClient(url)).manager;
  const { state } = await streams.info(await streams.find('evt.aside.>'), { subjects_filter: 'evt.aside.>' });
  expect(Object.keys(state.subjects).length).toBeLessThan(8);

  const realNow = Date.now;
  vi.spyOn(Date, 'now').mockImplementation(() => realNow() + 7_200_000);
  onTestFinished(() => void vi.restoreAllMocks());
  const { seen } = await work(broker, 's');
  await drained(broker, 's');
  expect(seen).toEqual(idsTo(16_000));
});
