import type { Broker } from '../../src/core/broker/broker.js';

/** Returns an empty broker that is closed when the test ends. */
export type FreshBroker = () => Promise<Broker>;
