import type { Broker } from '../core/broker/broker.js';
import type { Records } from '../core/broker/records.js';

/** For a broker with nowhere to keep an audit: changes are recorded in the embedded store, opened on first use. */
export function withLocalAudit(broker: Broker, openLocal: () => Promise<Broker>): Broker {
  let local: Promise<Broker> | undefined;
  const records = async () => {
    local ??= openLocal();
    return (await local).records as Records;
  };
  return {
    ...broker,
    auditRecords: {
      get: async (space, key) => (await records()).get(space, key),
      list: async (space, query, count) => (await records()).list(space, query, count),
      write: async (write) => (await records()).write(write),
    },
    async close() {
      await broker.close();
      await (await local?.catch(() => undefined))?.close();
    },
  };
}
