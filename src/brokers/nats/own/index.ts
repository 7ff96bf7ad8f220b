import type { Broker } from '../../../core/broker/broker.js';
import { MAX_EVENT_BYTES } from '../../../core/limits.js';
import { createStreams } from '../wire/create.js';
import type { Link } from '../wire/link.js';
import { append, NO_ATOMIC_APPEND } from './append.js';
import { natsDelivery } from './delivery.js';
import { HEADER_ROOM } from './entries.js';
import { Indexer } from './ids/indexer.js';
import { STREAMS, storeOn } from './layout.js';
import { ledgersOf } from './ledger.js';
import { natsDeadLetters, replayOutcomes } from './letters.js';
import { natsReader, natsStreams } from './reader.js';
import { natsRecords } from './records.js';
import { natsSubscriptions } from './subscriptions.js';
import { natsTracking } from './tracking.js';

const LACKS = {
  'writer.atomicAppend': NO_ATOMIC_APPEND,
  'writer.lastingDedupe':
    'A repeated source and id is a duplicate only within the duplicate window of stream EVT, which is 2 minutes unless changed.',
  'maintenance.prune': 'Give stream EVT an age limit, or trim it: nats stream purge EVT --seq POSITION',
  'maintenance.backup': 'Back up the streams whose names start with EVT: nats account backup FOLDER',
};

/** evt's whole model, in the streams that `evt init` makes. */
export function ownBroker(link: Link): Broker {
  const store = storeOn(link);
  const ledgers = ledgersOf(store);
  const indexer = new Indexer(store);
  return {
    target: link.address.target,
    traits: {
      name: 'NATS JetStream',
      foreign: false,
      maxEventBytes: Math.min(MAX_EVENT_BYTES, link.maxPayload - HEADER_ROOM),
      readsBackward: true,
      lacks: LACKS,
    },
    reader: natsReader(store),
    writer: { append: (events, expected) => append(store, indexer, events, expected) },
    subscriptions: natsSubscriptions(store, ledgers),
    deadLetters: natsDeadLetters(store, ledgers),
    verification: { outcomes: (refs) => replayOutcomes(store, refs) },
    delivery: natsDelivery(store, ledgers),
    records: natsRecords(store),
    tracking: natsTracking(store, ledgers),
    streams: natsStreams(store),
    maintenance: { init: (options) => createStreams(link, Object.values(STREAMS), options) },
    close: () => link.close(),
  };
}
