import { causes, inherit, lineageFromEnvironment, lineageOf } from '../core/delivery/lineage.js';
import { invalid } from '../core/errors.js';
import { buildEvent, type Draft, payloadOfValue } from '../core/events/build.js';
import type { PreparedEvent } from '../core/events/prepare.js';
import { traceparentOf } from '../core/events/trace-context.js';
import { parseJson } from '../core/json/values.js';
import { awaitReply } from '../core/publishing/request.js';
import { type Duration, parseDuration } from '../core/time/durations.js';
import type { Events, EventType, IfDeclared, Named } from './names.js';
import { checkOptions, SEND_OPTIONS, type SendOptions } from './options.js';
import type { Session } from './session.js';

export interface Sent {
  id: string;
  position: string;
  /** Whether an event with the same source and id was already stored. */
  duplicate: boolean;
}

export interface RequestOptions extends SendOptions {
  /** How long to wait for the reply. The default is 30 s. */
  timeout?: Duration;
}

type DataAnd<Type extends EventType, Options> = undefined extends Events[Type]
  ? [data?: Events[Type], options?: Options]
  : [data: Events[Type], options?: Options];

interface LooseSendMethods {
  send<Data = unknown>(type: Named, data?: Data, options?: SendOptions): Promise<Sent>;
  request<Reply = unknown>(type: Named, data?: unknown, options?: RequestOptions): Promise<Reply>;
}

interface CheckedSendMethods {
  send<Type extends EventType>(type: Named<Type>, ...rest: DataAnd<NoInfer<Type>, SendOptions>): Promise<Sent>;
  request<Reply = unknown>(
    ...parameters: { [Type in EventType]: [type: Named<Type>, ...DataAnd<Type, RequestOptions>] }[EventType]
  ): Promise<Reply>;
}

export type SendMethods = IfDeclared<CheckedSendMethods, LooseSendMethods>;

/** The correlation and cause that a parent process passed in the environment. Read once, as `process.env` is slow. */
const PROCESS_LINEAGE = lineageFromEnvironment();

/** Inside a handler, the draft takes its correlation, cause and trace from the event being handled. */
export function draftOf(session: Session, type: Named, data: unknown, options: SendOptions): Draft {
  if (!type) throw invalid('An event needs a type, such as $.Order.created');
  const { id, subject, priority, correlationId, contentType, extensions, delay, traceId } = options;
  const cause = causes.getStore();
  const draft: Draft = {
    type: String(type),
    payload: payloadOfValue(data),
    source: options.source ?? session.service,
    id,
    subject,
    priority,
    correlationId,
    contentType,
    extensions,
    target: options.to,
    delayMs: delay === undefined ? undefined : parseDuration(delay),
    traceparent: traceId === undefined ? undefined : traceparentOf(traceId),
    // Placeholders for `inherit` to fill in. Adding new properties to a copied object would be many times slower.
    causationId: undefined,
    depth: undefined,
  };
  return inherit(draft, cause ? lineageOf(cause) : PROCESS_LINEAGE);
}

export function sendMethods(session: Session): LooseSendMethods {
  const store = (event: PreparedEvent) => session.publisher.send(event);
  return {
    async send(type, data, options = {}) {
      checkOptions(options, SEND_OPTIONS, 'send()');
      const event = buildEvent(draftOf(session, type, data, options));
      const { position, duplicate } = await store(event);
      return { id: event.id, position, duplicate };
    },
    async request<Reply>(type: Named, data?: unknown, options: RequestOptions = {}) {
      checkOptions(options, [...SEND_OPTIONS, 'timeout'], 'request()');
      const event = buildEvent({ ...draftOf(session, type, data, options), wantsReply: true });
      const timeoutMs = options.timeout === undefined ? undefined : parseDuration(options.timeout);
      const { position } = await store(event);
      return parseJson(
        await session.hold((broker) => awaitReply(broker, { position, type: event.type, timeoutMs }, session.signal)),
      ) as Reply;
    },
  };
}
