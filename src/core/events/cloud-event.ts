export type AttributeValue = string | number | boolean;

/** A CloudEvent 1.0 as a plain object, with evt's extensions. */
export interface CloudEvent<Data = unknown, Type extends string = string> {
  specversion: string;
  id: string;
  source: string;
  type: Type;
  subject?: string;
  time?: string;
  datacontenttype?: string;
  dataschema?: string;
  data: Data;
  data_base64?: string;
  correlationid?: string;
  causationid?: string;
  traceparent?: string;
  tracestate?: string;
  priority?: string;
  stream?: string;
  target?: string;
  /** Set once `evt erase` has removed the event's data. A handler receives such an event only with `includeErased`. */
  evterased?: true;
  [extension: string]: unknown;
}

/** Returns a stream's category, which is its name up to the first hyphen: `order` for `order-123`. */
export function categoryOf(stream: string): string {
  return stream.split('-', 1)[0] as string;
}
