import type { Broker } from '../../../core/broker/broker.js';
import { MAX_EVENT_BYTES } from '../../../core/limits.js';
import type { NatsClient } from '../wire/client.js';
import { createStreams } from '../wire/create-streams.js';
import { append, NO_ATOMIC_APPEND } from './append.js';
import { natsDelivery } from './delivery.js';
import { RESERVED_HEADER_BYTES } from './event-format.js';
import { Indexer } from './ids/indexer.js';
import { STREAMS, storeOn } from './layout.js';
import { natsDeadLetters, replayOutcomes } from './letters.js';
import { natsReader, natsStreams } from './reader.js';
import { natsRecords } from './records.js';
import { stateStoresOf } from './state-store.js';
import { natsSubscriptions } from './subscriptions.js';
import { natsTracking } from './tracking.js';

const LACKS = {
  'writer.atomicAppend': NO_ATOMIC_APPEND,
  'writer.lastingDedupe':
    'A repeated source and id is a duplicate only within the duplicate window of stream EVT, which is 2 minutes unless changed.',
  'maintenance.prune': 'Give stream EVT an age limit, or trim it: nats stream purge EVT --seq POSITION',
  'maintenance.backup': 'Back up the streams whose names start with EVT: nats account backup FOLDER',
};

/** Returns evt's own broker on NATS, which uses the streams that `evt init` creates. */
export function ownBroker(client: NatsClient): Broker {
  const store = storeOn(client);
  const stateStores = stateStoresOf(store);
  const indexer = new Indexer(store);
  return {
    target: client.address.target,
    traits: {
      name: 'NATS JetStream',
      foreign: false,
      maxEventBytes: Math.min(MAX_EVENT_BYTES, client.maxPayload - RESERVED_HEADER_BYTES),
      readsBackward: true,
      lacks: LACKS,
    },
    reader: natsReader(store),
    writer: { append: (events, expected) => append(store, indexer, events, expected) },
    subscriptions: natsSubscriptions(store, stateStores),
    deadLetters: natsDeadLetters(store, stateStores),
    verification: { outcomes: (refs) => replayOutcomes(store, refs) },
    delivery: natsDelivery(store, stateStores),
    records: natsRecords(store),
    tracking: natsTracking(store, stateStores),
    streams: natsStreams(store),
    maintenance: { init: (options) => createStreams(client, Object.values(STREAMS), options) },
    close: () => client.close(),
  };
}
