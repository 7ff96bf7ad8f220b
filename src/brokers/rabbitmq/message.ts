import type { AttributeValue } from '../../core/events/cloud-event.js';
import type { Binding, Header, Message } from '../../core/messages/message.js';
import {
  countHeader,
  joinHeaders,
  type Properties,
  shortText,
  splitHeaders,
  splitProperties,
  textHeader,
} from './properties.js';

const ATTRIBUTE_HEADER = /^cloudEvents[_:](.+)$/;
const LATEST_TIME = 8.64e15;
const TEXT_PROPERTIES = [
  'contentType',
  'contentEncoding',
  'correlationId',
  'replyTo',
  'expiration',
  'messageId',
  'type',
  'userId',
  'appId',
];
const NUMBER_PROPERTIES = ['deliveryMode', 'priority', 'timestamp'];

export interface Route {
  exchange: string;
  routingKey: string;
}

export const AMQP_BINDING: Binding = {
  broker: 'rabbitmq',
  attributesIn: (headers) => headers.map(({ name }) => ATTRIBUTE_HEADER.exec(String(name))?.[1]),
  headerFor: (attribute, headers) =>
    `cloudEvents${headers.some(({ name }) => String(name).startsWith('cloudEvents:')) ? ':' : '_'}${attribute}`,
  properties: { id: 'messageId', datacontenttype: 'contentType', correlationid: 'correlationId' },
  causeHeader: 'x-evt-causationid',
};

/** AMQP's timestamps are seconds, but many clients send milliseconds. */
export function timeOf(stamp: unknown): number | undefined {
  if (typeof stamp !== 'number' || stamp <= 0 || stamp > LATEST_TIME) return undefined;
  return stamp < 1e11 ? stamp * 1000 : stamp;
}

const unsigned = (bytes: Buffer) => BigInt(`0x${bytes.toString('hex')}`);

function decode(type: string, bytes: Buffer): AttributeValue | undefined {
  if (type === 't') return bytes[0] !== 0;
  if (type === 'T') return new Date(timeOf(Number(unsigned(bytes))) ?? 0).toISOString();
  if (type === 'f' || type === 'd') return String(type === 'f' ? bytes.readFloatBE() : bytes.readDoubleBE());
  if (!'bBsuIilL'.includes(type)) return undefined;
  const integer = 'bsIlL'.includes(type) ? BigInt.asIntN(8 * bytes.length, unsigned(bytes)) : unsigned(bytes);
  return BigInt.asIntN(32, integer) === integer ? Number(integer) : String(integer);
}

/** The tags of the AMQP field types whose values start with a length prefix. */
const SIZED_TYPES = 'SxAF';

function headerOf([name, tagged]: [string, string]): Header {
  const type = tagged[0] as string;
  const value = Buffer.from(tagged.slice(SIZED_TYPES.includes(type) ? 5 : 1), 'latin1');
  return {
    name: Buffer.from(name, 'latin1'),
    value,
    type: type === 'S' ? undefined : type,
    decoded: decode(type, value),
  };
}

/** Returns a header's value in wire format. Text and edited headers have no type, so the value decides it. */
function taggedValueOf({ value, type, decoded }: Header): string {
  const bytes = value.toString('latin1');
  if (type !== undefined) return SIZED_TYPES.includes(type) ? type + textHeader(bytes).slice(1) : type + bytes;
  if (typeof decoded === 'boolean') return decoded ? 't\x01' : 't\x00';
  return typeof decoded === 'number' ? countHeader(decoded) : textHeader(bytes);
}

function readableProperties(wire: Properties): Record<string, string> {
  const properties: Record<string, string> = {};
  for (const name in wire) {
    const bytes = wire[name] as string;
    if (TEXT_PROPERTIES.includes(name)) properties[name] = Buffer.from(bytes, 'latin1').toString();
    else if (NUMBER_PROPERTIES.includes(name)) properties[name] = String(unsigned(Buffer.from(bytes, 'latin1')));
  }
  return properties;
}

const NO_HEADERS: Header[] = [];
let source = { exchange: '', text: '/rabbitmq/' };

/** `id` is the fallback for a message that carries no id. */
export function messageOf({ exchange, routingKey }: Route, rawProperties: Buffer, body: Buffer, id: string): Message {
  const wire = splitProperties(rawProperties);
  const properties = readableProperties(wire);
  if (source.exchange !== exchange) source = { exchange, text: `/rabbitmq/${encodeURIComponent(exchange)}` };
  return {
    route: routingKey,
    headers: wire.headers ? Array.from(splitHeaders(wire.headers), headerOf) : NO_HEADERS,
    properties,
    body,
    id,
    source: source.text,
    type: routingKey || exchange || 'message',
    time: timeOf(Number(properties.timestamp ?? 0)),
  };
}

/** Applies an edit to the original properties. Unchanged properties keep their bytes. */
export function editedProperties(original: Properties, { headers, properties = {} }: Message): Properties {
  const before = readableProperties(original);
  const table = headers.map((header): [string, string] => [header.name.toString('latin1'), taggedValueOf(header)]);
  const edited: Properties = { ...original, headers: joinHeaders(new Map(table)) };
  for (const name of TEXT_PROPERTIES) {
    const text = properties[name];
    if (text !== before[name]) edited[name] = text === undefined ? undefined : shortText(text);
  }
  return edited;
}
