import type { Broker } from '../broker/broker.js';
import type { Reader } from '../broker/log.js';
import { EventLines } from '../messages/event-lines.js';
import type { Binding } from '../messages/message.js';
import { letterParts } from './letters.js';
import type { ForeignAdapter, MessageReader } from './port.js';

function eventReader(reader: MessageReader, binding: Binding): Reader {
  return {
    ...reader,
    async open(query, limit, signal) {
      const pages = await reader.open(query, limit, signal);
      const lines = new EventLines(binding);
      return (async function* () {
        for await (const { messages, ...page } of pages) yield { ...page, ...lines.of(messages) };
      })();
    },
  };
}

/** Wraps an adapter, which deals in native messages, as a `Broker`, which deals in events. */
export function foreignBroker<Held extends { key: string }>(adapter: ForeignAdapter<Held>): Broker {
  const { binding, reader, deadLetters, ...rest } = adapter;
  return {
    ...rest,
    ...(reader && { reader: eventReader(reader, binding) }),
    ...letterParts(deadLetters, binding, adapter.target),
  };
}
