import { inherit, type Lineage } from '../delivery/lineage.js';
import { EvtError } from '../errors.js';
import { buildEvent, type Draft } from '../events/build.js';
import type { AttributeValue } from '../events/cloud-event.js';
import type { PreparedEvent } from '../events/prepare.js';
import type { Block } from './block.js';

/** Attributes that have their own field in a Draft. `buildEvent` supplies their defaults. */
const NAMED = { id: 'id', source: 'source', time: 'time', datacontenttype: 'contentType' } as const;

/** The event that a Serverless Workflow `emit` block describes, under `event.with` or straight under `event`. */
export function eventOfEmit(
  block: Block,
  lineage: Lineage,
  defaults: Pick<Draft, 'source' | 'delayMs'> = {},
): PreparedEvent {
  const event = block.allow('event').require('event');
  const attributes = (event.get('with') ? event.allow('with').require('with') : event).filled();
  const type = attributes.require('type');
  if (type.text === undefined) throw type.refuse('"type" must be text');
  const extensions: Record<string, AttributeValue> = {};
  const draft: Draft = { ...defaults, type: type.text, extensions };
  for (const attribute of attributes.parts()) {
    const { name, json, text } = attribute;
    // An id or a subject must be text, but an input often holds it as a number.
    const isDigits = (name === 'id' || name === 'subject') && /^\d+$/.test(json.toString());
    const value = isDigits ? json.toString() : attribute.value;
    if (name === 'data' || name === 'data_base64') {
      if (draft.payload) throw attribute.refuse('An event cannot have both "data" and "data_base64"');
      const bytes = name === 'data' ? undefined : Buffer.from(text ?? '', 'base64');
      if (bytes && bytes.toString('base64') !== text) throw attribute.refuse('"data_base64" is not base64');
      draft.payload = bytes ? { bytes } : { json: json.toString() };
    } else if (name === 'specversion') {
      if (json.toString().replaceAll('"', '') !== '1.0') throw attribute.refuse('"specversion" must be 1.0');
    } else if (value === null || name === 'type') continue;
    else if (Object.hasOwn(NAMED, name)) draft[NAMED[name as keyof typeof NAMED]] = value as string;
    else extensions[name] = value as AttributeValue;
  }
  try {
    return buildEvent(inherit(draft, lineage));
  } catch (error) {
    throw error instanceof EvtError ? attributes.refuse(error.message, error.hint) : error;
  }
}
