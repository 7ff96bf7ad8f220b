// Reads the three content modes of the CloudEvents HTTP binding: binary, structured and batch.
import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import { EvtError, invalid, quoted } from '../../core/errors.js';
import { type Payload, payloadMember, payloadOfBody } from '../../core/events/build.js';
import { attributesOfHeaders, HEADER_PREFIX } from '../../core/events/headers.js';
import { type CompactJson, compactJson, jsonOrUndefined } from '../../core/json/compact.js';
import { readRecords } from '../../core/json/records.js';
import { httpError } from './response.js';

export type Mode = 'batch' | 'structured' | 'binary';

const HOW =
  'Send application/cloudevents+json, application/cloudevents-batch+json, or the data with headers such as ce-type.';

export function modeOf({ headers }: IncomingMessage): Mode {
  const unreadable = (problem: string) => httpError(415, 'unsupported', problem, HOW);
  const { 'content-type': contentType = '', 'content-encoding': encoding = 'identity' } = headers;
  if (encoding.toLowerCase() !== 'identity')
    throw httpError(415, 'unsupported', `The body is encoded as ${quoted(encoding)}`, 'Send it uncompressed.');
  const [, batch, format] = /^application\/cloudevents(-batch)?([^;\s]*)/i.exec(contentType) ?? [];
  if (format === undefined) {
    if (Object.keys(headers).some((name) => name.startsWith(HEADER_PREFIX))) return 'binary';
    throw unreadable(`This is no CloudEvent: it has no ce- header, and its Content-Type is ${quoted(contentType)}`);
  }
  const charset = /;\s*charset="?([^";\s]*)/i.exec(contentType)?.[1] ?? 'utf-8';
  if (format.toLowerCase() !== '+json' || !/^(?:utf-?8|us-ascii)$/i.test(charset))
    throw unreadable(`Events are read as JSON in UTF-8, not as ${quoted(contentType)}`);
  return batch ? 'batch' : 'structured';
}

export async function readMessage<Event>(
  mode: Mode,
  request: IncomingMessage,
  body: Buffer,
  convert: (json: CompactJson) => Event,
): Promise<Event[]> {
  if (mode !== 'batch') return [convert(compactJson(mode === 'binary' ? binaryEvent(request, body) : body))];
  if (/^\s*(?:\{|$)/.test(body.toString('utf8', 0, 1024)))
    throw invalid('A batch must be a JSON array', 'Send one event as application/cloudevents+json.');
  let number = 0;
  const numbered = (json: CompactJson) => {
    number++;
    try {
      return convert(json);
    } catch (error) {
      throw error instanceof EvtError ? error.at(`Event ${number}`) : error;
    }
  };
  const batches: Event[][] = [];
  for await (const batch of readRecords({ name: 'The batch', chunks: [body], convert: numbered })) batches.push(batch);
  return batches.flat();
}

/** Decodes a header as UTF-8 where that is valid, because curl sends UTF-8 and Node reads every header as Latin-1. */
function headerText(value: string): string {
  const bytes = Buffer.from(value, 'latin1');
  return isUtf8(bytes) ? bytes.toString() : value;
}

function binaryEvent({ headers, headersDistinct }: IncomingMessage, body: Buffer): string {
  const given = Object.entries(headersDistinct).filter(([name]) => name.startsWith(HEADER_PREFIX));
  const twice = given.find(([, values = []]) => values.length > 1);
  if (twice) throw invalid(`The header ${twice[0]} is given twice`);
  const attributes = attributesOfHeaders(given.map(([name, values]) => [name, headerText(values?.[0] ?? '')]));
  if (!attributes.has('type')) throw invalid('The event has no "type"', 'Send it in the header ce-type.');
  if (attributes.has('data') || attributes.has('data_base64'))
    throw invalid("An event's data is the body, not a header");
  const contentType = headers['content-type'] || attributes.get('datacontenttype');
  if (contentType) attributes.set('datacontenttype', contentType);
  const members = [...attributes].map(([name, value]) => `${JSON.stringify(name)}:${JSON.stringify(value)}`);
  return `{${members.join(',')}${payloadMember(payloadOf(body, contentType))}}`;
}

function payloadOf(body: Buffer, contentType: string | undefined): Payload | undefined {
  if (body.length === 0) return undefined;
  if (contentType) return payloadOfBody(body, contentType);
  const json = jsonOrUndefined(body);
  return json === undefined ? { bytes: body } : { json };
}
