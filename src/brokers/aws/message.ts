// A message of SQS as a CloudEvent, and an edited event as a message again.
import type { MessageAttributeValue } from '@aws-sdk/client-sqs';
import { bodyAfterEdit, eventOfMessage, structuredEvent } from '../../core/events/foreign.js';
import { HEADER_PREFIX } from '../../core/events/headers.js';
import { StoredEvent } from '../../core/events/stored-event.js';
import { jsonOrUndefined } from '../../core/json/compact.js';
import { setValue } from '../../core/json/edit.js';
import { ABSENT, memberLocator, textAt } from '../../core/json/navigate.js';
import { isTimestamp } from '../../core/time/instants.js';
import { extensionName, extensionsOf } from '../operated/extensions.js';

export type Attributes = Record<string, MessageAttributeValue>;

/** The members of EventBridge's envelope that are shown as extensions, and that EventBridge itself fills in. */
export const BUS_EXTENSIONS = ['account', 'region', 'resources'];

const locateDetail = memberLocator('detail');

/** The body as the envelope that EventBridge puts around an event, if it is one. */
function envelopeOf(body: string): StoredEvent | undefined {
  const json = body.includes('"detail-type"') ? jsonOrUndefined(body) : undefined;
  const envelope = json?.startsWith('{') ? StoredEvent.of(json) : undefined;
  const has = (name: string) => typeof envelope?.attribute(name) === 'string';
  return has('detail-type') && has('source') && !has('specversion') ? envelope : undefined;
}

function detailOf(envelope: StoredEvent): { json: Buffer; event: StoredEvent | undefined } {
  const at = locateDetail(envelope.bytes, 0);
  const json = Buffer.from(at === ABSENT ? '' : textAt(envelope.bytes, at));
  const event = structuredEvent(json);
  return { json, event: event?.type === envelope.text('detail-type') ? event : undefined };
}

function eventOfEnvelope(envelope: StoredEvent, messageId: string): StoredEvent {
  const detail = detailOf(envelope);
  if (detail.event) return detail.event;
  const time = envelope.text('time');
  const attributes = new Map<string, string>([['specversion', '1.0']]);
  if (time !== undefined && isTimestamp(time)) attributes.set('time', time);
  for (const name of BUS_EXTENSIONS) {
    const value = envelope.text(name);
    if (value) attributes.set(name, value);
  }
  return eventOfMessage({
    body: detail.json,
    id: envelope.id || messageId,
    source: envelope.text('source') as string,
    type: envelope.text('detail-type') as string,
    contentType: 'application/json',
    attributes,
  });
}

export interface Shown {
  id: string;
  body: string;
  attributes: Attributes;
  sentAt: number;
  /** The queue or function that it was meant for. Its name stands in for a type. */
  consumer: { name: string; arn: string };
}

export function eventOfSqsMessage({ id, body, attributes, sentAt, consumer }: Shown): StoredEvent {
  const envelope = envelopeOf(body);
  if (envelope) return eventOfEnvelope(envelope, id);
  const texts = Object.entries(attributes).map(([name, { StringValue, BinaryValue }]): [string, string] => [
    name,
    StringValue ?? Buffer.from(BinaryValue ?? []).toString('base64'),
  ]);
  const isOwn = ([name]: [string, string]) => name.startsWith(HEADER_PREFIX);
  return eventOfMessage({
    body: Buffer.from(body),
    id,
    source: consumer.arn,
    type: consumer.name,
    time: sentAt,
    attributes: [
      ...extensionsOf(texts.filter((text) => !isOwn(text))),
      ...texts.filter(isOwn).map(([name, value]) => [name.slice(HEADER_PREFIX.length), value] as const),
    ],
  });
}

/** The original with the edit applied, in the form that its consumer expects. */
export function editedMessage(
  { body, attributes }: Pick<Shown, 'body' | 'attributes'>,
  edited: StoredEvent,
): Pick<Shown, 'body' | 'attributes'> {
  const envelope = envelopeOf(body);
  if (envelope) {
    const members = {
      id: JSON.stringify(edited.id),
      source: JSON.stringify(edited.text('source')),
      'detail-type': JSON.stringify(edited.type),
      detail: detailOf(envelope).event ? edited.json : (edited.dataJson ?? '{}'),
    };
    const json = Object.entries(members).reduce((text, [name, value]) => setValue(text, [name], value), envelope.json);
    return { body: json, attributes };
  }
  const updated = Object.entries(attributes).map(([name, value]) => {
    const text = edited.text(name.startsWith(HEADER_PREFIX) ? name.slice(HEADER_PREFIX.length) : extensionName(name));
    return [name, text && value.StringValue !== undefined ? { ...value, StringValue: text } : value];
  });
  // Text that is not JSON is shown as a string, and goes back as text.
  const isText = jsonOrUndefined(body) === undefined && typeof edited.data === 'string';
  return {
    body: isText ? (edited.data as string) : bodyAfterEdit(Buffer.from(body), edited).toString(),
    attributes: Object.fromEntries(updated),
  };
}
