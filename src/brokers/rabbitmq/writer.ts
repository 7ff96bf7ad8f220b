import type { Writer } from '../../core/broker/log.js';
import { EvtError } from '../../core/errors.js';
import { assertPlainEvents } from '../operated/plain-events.js';
import type { Address } from './address.js';
import { joinProperties, shortText } from './properties.js';
import type { Sender } from './sender.js';

const PERSISTENT = '\x02';
export const NAME_AN_EXCHANGE = 'Name one in the URL, as in amqp://host?exchange=events.';

/** Each event is one persistent, structured CloudEvent, whose routing key is its type. */
export function rabbitWriter({ exchange }: Address, sender: Sender): Writer {
  let published = 0;
  return {
    async append(events, expected) {
      assertPlainEvents(events, expected, { name: 'RabbitMQ', hasTargets: true });
      if (exchange === undefined && events.some(({ target }) => target === undefined))
        throw new EvtError('invalid', 'Publishing on RabbitMQ needs an exchange', { hint: NAME_AN_EXCHANGE });
      const reasons = await sender.send(
        events.map(({ id, type, target, correlationId, bytes }) => ({
          exchange: target === undefined ? (exchange as string) : '',
          routingKey: target ?? type,
          body: bytes,
          properties: joinProperties({
            contentType: 'application/cloudevents+json',
            deliveryMode: PERSISTENT,
            correlationId: correlationId && shortText(correlationId),
            messageId: shortText(id),
            type: shortText(type),
          }),
        })),
      );
      const refused = reasons.filter((reason) => reason !== undefined);
      if (refused.length === 0) return events.map(() => ({ position: `sent-${++published}`, duplicate: false }));
      const which = events.length === 1 ? 'the event' : `${refused.length} of a batch of ${events.length} events`;
      throw new EvtError('failed', `RabbitMQ did not store ${which}: ${refused[0]}`, {
        hint: refused.length < events.length ? 'The rest of that batch was stored.' : undefined,
      });
    },
  };
}
