import type { Writer } from '../../core/broker/log.js';
import { EvtError, quoted } from '../../core/errors.js';
import type { PreparedEvent } from '../../core/events/prepare.js';
import { assertPlainEvents } from '../foreign/plain-events.js';
import type { Address } from './address.js';
import { joinProperties, shortText } from './properties.js';
import type { Refusal, Sender } from './sender.js';

const PERSISTENT = '\x02';
export const NAME_AN_EXCHANGE = 'Name one in the URL, as in amqp://host?exchange=events.';

function describeRefusal(refusal: Refusal, { target, type }: PreparedEvent, exchange: string): string | undefined {
  if (refusal === 'nacked') return 'a queue refused it, as a full one does with overflow set to reject-publish';
  if (refusal !== 'returned') return refusal?.tooLarge;
  if (target !== undefined) return `queue ${quoted(target)} does not exist; declare it, or name another with --to`;
  return `no queue is bound to ${quoted(exchange)} for ${quoted(type)}`;
}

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
      const first = reasons.findIndex((reason) => reason !== undefined);
      if (first === -1) return events.map(() => ({ position: `sent-${++published}`, duplicate: false }));
      const stored = reasons.filter((reason) => reason === undefined).length;
      const unconfirmed = events.filter(
        ({ target }, index) => reasons[index] === 'nacked' && target === undefined,
      ).length;
      const which =
        events.length === 1 ? 'the event' : `${events.length - stored} of a batch of ${events.length} events`;
      const why = describeRefusal(reasons[first], events[first] as PreparedEvent, exchange as string);
      throw new EvtError(
        'failed',
        `RabbitMQ ${unconfirmed > 0 ? 'did not confirm' : 'did not store'} ${which}: ${why}`,
        {
          hint:
            unconfirmed > 0
              ? 'Some of the other bound queues may have it, and publishing again would repeat it there.'
              : undefined,
          facts: { batch: { published: stored, unconfirmed } },
        },
      );
    },
  };
}
