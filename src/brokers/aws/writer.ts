import type { PutEventsRequestEntry } from '@aws-sdk/client-eventbridge';
import type { AppendResult, Writer } from '../../core/broker/log.js';
import { EvtError, invalid, quoted } from '../../core/errors.js';
import { HEADER_PREFIX } from '../../core/events/headers.js';
import type { PreparedEvent } from '../../core/events/prepare.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import { ENVELOPE_EXTENSIONS } from '../../core/messages/envelope.js';
import { bodyOfEvent } from '../../core/messages/event-json.js';
import { forEachItem } from './clients.js';
import { inRequests, type Outgoing, Queue } from './queue.js';
import { deduplicationId } from './redeliver.js';
import type { Region } from './topology.js';

type Sent = Awaited<ReturnType<Queue['send']>>;

const MAX_ATTRIBUTES = 10;
const LONGEST_DELAY_SECONDS = 900;
const WHOLE_EVENTS = 'Add format=cloudevents to the URL to send whole CloudEvents, if the consumers read those.';
/** The attributes that an EventBridge envelope can carry, or fills in by itself. */
const ON_THE_BUS = ['specversion', 'id', 'source', 'type', 'time', 'datacontenttype', ...ENVELOPE_EXTENSIONS];

function attributesOf(event: StoredEvent): [name: string, value: string][] {
  return Object.entries(event.parse()).flatMap(([name, value]) =>
    name === 'data' || value === null ? [] : [[name, String(value)]],
  );
}

function busEntry({ bytes, id, source, type, handling }: PreparedEvent, whole: boolean): PutEventsRequestEntry {
  const event = new StoredEvent(bytes);
  if (handling?.delayMs) throw new EvtError('unsupported', 'EventBridge cannot delay an event');
  const Detail = whole ? event.json : (event.dataJson ?? '{}');
  const [lost] = whole ? [] : (attributesOf(event).find(([name]) => !ON_THE_BUS.includes(name)) ?? []);
  if (lost) throw invalid(`Event ${quoted(id)} has ${quoted(lost)}, for which EventBridge has no place`, WHOLE_EVENTS);
  if (!Detail.startsWith('{'))
    throw invalid(`The data of event ${quoted(id)} is not a JSON object, which EventBridge needs`, WHOLE_EVENTS);
  const time = Date.parse(event.text('time') ?? '');
  const resources = whole ? undefined : event.text('resources')?.split(',');
  return { Source: source, DetailType: type, Detail, Time: time ? new Date(time) : undefined, Resources: resources };
}

function queueMessage(prepared: PreparedEvent, whole: boolean, { name, isFifo }: Queue): Outgoing {
  const { bytes, id, source, type, stream, handling } = prepared;
  const event = new StoredEvent(bytes);
  const DelaySeconds = handling?.delayMs ? Math.ceil(handling.delayMs / 1000) : undefined;
  if (DelaySeconds && (isFifo || DelaySeconds > LONGEST_DELAY_SECONDS))
    throw new EvtError('unsupported', `${name} cannot delay a message${isFifo ? '' : ' by more than 15 minutes'}`);
  const order = isFifo && {
    MessageGroupId: stream ?? event.text('subject') ?? type.replace(/[^!-~]/g, '_').slice(0, 128),
    MessageDeduplicationId: deduplicationId(source, id),
  };
  if (whole) return { ...order, DelaySeconds, MessageBody: event.json };
  const attributes = attributesOf(event).filter(([, value]) => value !== '');
  const MessageBody = event.dataJson === undefined ? '' : bodyOfEvent(event).toString();
  if (MessageBody === '')
    throw invalid(`Event ${quoted(id)} has no JSON or text as its data, which a message needs`, WHOLE_EVENTS);
  if (attributes.length > MAX_ATTRIBUTES)
    throw invalid(`Event ${quoted(id)} has ${attributes.length} attributes, and SQS allows 10`, WHOLE_EVENTS);
  const MessageAttributes = Object.fromEntries(
    attributes.map(([attribute, StringValue]) => [HEADER_PREFIX + attribute, { DataType: 'String', StringValue }]),
  );
  return { ...order, DelaySeconds, MessageBody, MessageAttributes };
}

export function awsWriter(region: Region): Writer {
  const { clients, address } = region;
  const whole = address.format !== undefined;
  const queues = new Map<string, Queue>();
  let busExists = false;

  async function putEvents(entries: PutEventsRequestEntry[]): Promise<Sent> {
    const events = await clients.events();
    const sizeOf = (entry: PutEventsRequestEntry) => Buffer.byteLength(Object.values(entry).join(''));
    const answers = await forEachItem(inRequests(entries, sizeOf), async (batch) => {
      const { Entries = [] } = await events.putEvents({
        Entries: batch.map((entry) => ({ ...entry, EventBusName: address.bus })),
      });
      return batch.map((_, index) => {
        const { EventId, ErrorCode = 'EventBridge did not confirm it', ErrorMessage } = Entries[index] ?? {};
        return EventId ? { id: EventId } : { refusal: [ErrorCode, ErrorMessage].filter(Boolean).join(': ') };
      });
    });
    return answers.flat();
  }

  /** Returns a function that sends the events. Messages are built first, so nothing is sent if an event is invalid. */
  async function prepare(name: string | undefined, events: PreparedEvent[]): Promise<() => Promise<Sent>> {
    if (name !== undefined) {
      const queue = queues.get(name) ?? (await Queue.named(clients.sqs, name));
      queues.set(name, queue);
      const messages = events.map((event) => queueMessage(event, whole, queue));
      return () => queue.send(messages);
    }
    if (address.bus === undefined)
      throw invalid('Nothing says where to publish', 'Add ?bus=NAME or ?queue=NAME to the URL, or give --to QUEUE.');
    const entries = events.map((event) => busEntry(event, whole));
    // The bus is checked first, because EventBridge reports success for an event sent to a bus that does not exist.
    if (!busExists) await (await clients.events()).describeEventBus({ Name: address.bus });
    busExists = true;
    return () => putEvents(entries);
  }

  return {
    async append(events, expected) {
      if (expected !== undefined)
        throw new EvtError('unsupported', 'SQS and EventBridge have no streams with versions to expect');
      const queueOf = ({ target }: PreparedEvent) => target ?? address.queue;
      const shares = [];
      for (const queueName of new Set(events.map(queueOf))) {
        const share = events.filter((event) => queueOf(event) === queueName);
        shares.push({ share, send: await prepare(queueName, share) });
      }
      const outcomes = new Map<PreparedEvent, Sent[number] | undefined>();
      for (const { share, send } of shares) {
        const sent = await send();
        for (const [index, event] of share.entries()) outcomes.set(event, sent[index]);
      }
      const refused = events.filter((event) => outcomes.get(event)?.id === undefined);
      const [first] = refused;
      if (!first)
        return events.map(
          (event): AppendResult => ({
            position: outcomes.get(event)?.id as string,
            duplicate: false,
            mayBeDuplicate: queueOf(event)?.endsWith('.fifo') === true,
          }),
        );
      const reason = outcomes.get(first)?.refusal ?? '';
      const others = events.length - refused.length;
      throw new EvtError(
        /AccessDenied|NotAuthorized/.test(reason) ? 'denied' : 'failed',
        `AWS refused event ${quoted(first.id)} (${first.type}): ${reason}`,
        {
          hint:
            events.length > 1
              ? `Of the batch that it was in, ${others} more went in and ${refused.length} did not.`
              : undefined,
          facts: { refusedIds: refused.map(({ id }) => id), batch: { published: others, unconfirmed: 0 } },
        },
      );
    },
  };
}
