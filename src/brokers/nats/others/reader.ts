import type { StreamConfig } from '@nats-io/jetstream';
import type { Reader } from '../../../core/broker/log.js';
import { linesOf } from '../../../core/events/stored-event.js';
import type { Message } from '../wire/message.js';
import { type LogView, openPages } from '../wire/reading.js';
import type { Stream } from '../wire/stream.js';
import { typeReader } from '../wire/types.js';
import { eventOf } from './events.js';
import { followQueue } from './queue-tap.js';

/** A work queue or an interest stream: what it keeps depends on its consumers, so evt must not add one. */
export function forgets({ retention }: StreamConfig): boolean {
  return retention !== 'limits';
}

export function foreignReader(stream: Stream): Reader {
  return {
    async open(query, limit, signal) {
      const { config } = await stream.info();
      const options = { lookupsOnly: forgets(config) };
      const view: LogView = {
        stream,
        history: async () => options,
        live: options,
        render: (messages) => ({
          lines: linesOf(messages.map((message) => eventOf(message, stream.name))),
          meta: query.meta
            ? messages.map(({ seq, time }: Message) => ({ position: String(seq), receivedAt: time }))
            : undefined,
        }),
      };
      const isLive = query.follow && query.through === undefined;
      return options.lookupsOnly && isLive
        ? followQueue(view, config, query, limit, signal)
        : openPages(view, query, limit, signal);
    },
    head: async () => String(await stream.head()),
    ...typeReader(stream, {
      filter: '>',
      typeOf: (subject) => subject,
      forgets: async () => forgets((await stream.info()).config),
    }),
  };
}
