import type { Caution } from '../../core/broker/broker.js';
import type { ReadQuery } from '../../core/broker/log.js';
import { EvtError } from '../../core/errors.js';
import type { MessagePage, MessageReader } from '../../core/foreign/port.js';
import { unlessAborted } from '../../core/time/waiting.js';
import { connectWithRetry } from '../foreign/connect-retry.js';
import type { OpenOptions } from '../options.js';
import { forEachItem } from './clients.js';
import { messageOf } from './message.js';
import { MESSAGES_A_REQUEST, type Queue, type Received } from './queue.js';
import { createTailResources, removeAbandonedTailResources, type TailResources } from './tail-resources.js';
import type { Region } from './topology.js';

const MAX_RECEIVERS = 8;
const LONGEST_POLL_SECONDS = 20;
const HIDE_SECONDS = 60;

export const NO_BUS =
  'Reading a queue counts as a delivery, and can dead-letter healthy messages. Tail its bus: add ?bus=NAME to the URL.';

export function tailCaution(bus: string): Caution {
  return {
    level: 'side-effects',
    why: `To see the events of bus ${bus}, evt adds a rule to it and creates a queue, both named evt-tail-…, and removes them at the end. AWS bills the queue's requests.`,
  };
}

const sentAtOf = ({ Attributes }: Received) => Number(Attributes?.SentTimestamp);

function pageOf(messages: Received[], { arn: source, name: type }: Queue, query: ReadQuery): MessagePage {
  const shown = messages.map((one) =>
    messageOf({ id: one.MessageId, source, type, time: sentAtOf(one), body: one.Body, attributes: {} }),
  );
  const meta = messages.map((message) => ({ position: message.MessageId, receivedAt: sentAtOf(message) }));
  return {
    messages: shown,
    last: meta.at(-1)?.position ?? '',
    meta: query.meta ? meta : undefined,
  };
}

async function* follow(
  queue: Queue,
  query: ReadQuery,
  onConnection: OpenOptions['onConnection'],
  signal: AbortSignal,
): AsyncGenerator<MessagePage> {
  const { until = Number.POSITIVE_INFINITY } = query;
  for (let receivers = 1; !signal.aborted; ) {
    const secondsLeft = Math.ceil((until - Date.now()) / 1000);
    const waitSeconds = receivers > 1 ? 1 : Math.max(1, Math.min(LONGEST_POLL_SECONDS, secondsLeft));
    const messages: Received[] = [];
    const receive = async () => {
      const received = await queue.receive({ hideSeconds: HIDE_SECONDS, waitSeconds }, signal);
      await queue.delete(received.map(({ ReceiptHandle }) => ReceiptHandle)).finally(() => messages.push(...received));
    };
    const round = () => unlessAborted(forEachItem(Array.from({ length: receivers }), receive), signal);
    await unlessAborted(connectWithRetry(round, { retriesConnect: true, onConnection, signal }), signal);
    receivers = Math.min(MAX_RECEIVERS, 1 + Math.floor(messages.length / MESSAGES_A_REQUEST));
    const due = messages.filter((message) => sentAtOf(message) <= until).sort((a, b) => sentAtOf(a) - sentAtOf(b));
    if (due.length > 0) yield pageOf(due, queue, query);
    else if (Date.now() > until) return;
  }
}

export function busReader(
  { clients }: Region,
  bus: string,
  { readOnly, onConnection }: OpenOptions,
): { reader: MessageReader; close(): Promise<void> } {
  /** Every tail's resources, including any still being created, so that closing can remove them all. */
  const allResources = new Set<Promise<TailResources>>();
  const reader: MessageReader = {
    async open(query, _limit, signal) {
      if (query.start !== 'end' || !query.follow)
        throw new EvtError('unsupported', 'EventBridge keeps no history to read', {
          hint: 'Leave out --from, --since, --last and --no-follow to see new events.',
        });
      if (readOnly) throw new EvtError('denied', `Tailing bus ${bus} needs a temporary rule, and it is read-only here`);
      const swept = await removeAbandonedTailResources(clients);
      const opening = createTailResources(clients, bus, query.patterns);
      allResources.add(opening);
      const resources = await opening;
      const notice = [
        'EventBridge can take a short while to start using a new rule, and events may come out of order.',
        swept > 0 && `Removed what ${swept === 1 ? 'an earlier tail' : `${swept} earlier tails`} left behind.`,
      ];
      return (async function* () {
        try {
          yield { ...pageOf([], resources.queue, query), notice: notice.filter(Boolean).join(' ') };
          yield* follow(resources.queue, query, onConnection, signal);
        } finally {
          await resources.close().finally(() => allResources.delete(opening));
        }
      })();
    },
  };
  const close = async () => {
    await forEachItem([...allResources], async (opening) => (await opening.catch(() => undefined))?.close());
  };
  return { reader, close };
}
