// Counts the SQL statements that a job runs, which unlike its duration does not depend on the machine.
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Store } from '../../../src/brokers/sqlite/storage/store.js';
import { publish } from '../../../src/core/publishing/publish.js';
import { findSubscription } from '../../../src/core/subscriptions/find.js';
import { event, fill, open, subscribe, work } from '../../support/broker.js';

describe('the work that the embedded broker does', () => {
  it.each([{}, { ordered: true }, { strategy: 'priority' }])(
    'passes delayed events by the thousand, with the settings %j',
    async (settings) => {
      const broker = await open();
      await subscribe(broker, 's', { settings });
      await fill(broker, 20_000, { delayMs: 3_600_000 });
      await publish(broker, [event('now')]);
      const statements = vi.spyOn(Store.prototype, 'sql');
      onTestFinished(() => statements.mockRestore());
      const { seen } = await work(broker, 's');
      await expect.poll(() => seen).toEqual(['now']);
      expect(statements.mock.calls.length).toBeLessThan(1000);
      await expect.poll(() => findSubscription(broker, 's')).toMatchObject({ pending: 20_000 });
    },
  );
});
