import type { Start } from '../core/broker/log.js';
import { invalid, quoted } from '../core/errors.js';
import type { AttributeValue } from '../core/events/cloud-event.js';
import type { Priority } from '../core/events/priority.js';
import { parseStart } from '../core/reading/start.js';
import { parseSettings, SETTING_RULES, type Settings } from '../core/subscriptions/settings.js';
import type { Duration } from '../core/time/durations.js';

export interface ClientOptions {
  /** The broker's URL. The default is EVT_URL, or else the embedded store that the `evt` command uses. */
  url?: string | undefined;
  /** An alias of `url`. */
  apiUrl?: string | undefined;
  /** The default is EVT_API_KEY. */
  apiKey?: string | undefined;
  /** The application's name: the default `source` of sent events. Setting it makes unnamed subscriptions durable. */
  service?: string | undefined;
  /** Receives notices of dead letters, overridden settings and lost connections. The default writes to stderr. */
  log?: ((message: string) => void) | undefined;
}

export interface RetryOptions {
  /** The total number of deliveries, including the first. */
  maxAttempts?: number;
  backoff?: 'exponential' | 'linear';
  initialDelay?: Duration;
  maxDelay?: Duration;
}

export interface OnOptions extends RetryOptions {
  /** Makes the subscription durable: it keeps its position, and workers with this name share its events. */
  name?: string;
  /** A filter in CloudEvents SQL. */
  where?: string;
  source?: string;
  traceId?: string;
  correlationId?: string;
  /** Where a new subscription begins: `beginning`, `end`, a position or a time. */
  from?: string | Date;
  /** Within this process, a handler with a higher number starts first. */
  priority?: number;
  /** Also handles the events that `evt erase` has emptied. They have no data, and `evterased` is true. */
  includeErased?: boolean;
  concurrency?: number;
  ordered?: boolean;
  timeout?: Duration;
  retry?: RetryOptions;
  strategy?: 'fifo' | 'priority';
  delay?: Duration;
  /** The name of a shared dead-letter queue, or `off`. */
  dlq?: string | false;
  dlqRetention?: Duration;
  pendingWarning?: number;
  pendingCritical?: number;
  deadWarning?: number;
  deadCritical?: number;
}

export interface SendOptions {
  delay?: Duration;
  priority?: Priority;
  source?: string;
  subject?: string;
  /** The event's id. An event with the same source and id as an earlier event is not stored again. */
  id?: string;
  /** A W3C trace id or a whole `traceparent`. Other text is hashed into a trace id. */
  traceId?: string;
  correlationId?: string;
  /** The only subscription that receives the event. */
  to?: string;
  contentType?: string;
  extensions?: Record<string, AttributeValue>;
}

export const CLIENT_OPTIONS = ['url', 'apiUrl', 'apiKey', 'service', 'log'];
export const SEND_OPTIONS = [
  'delay',
  'priority',
  'source',
  'subject',
  'id',
  'traceId',
  'correlationId',
  'to',
  'contentType',
  'extensions',
];
export const SETTING_OPTIONS = ['retry', ...SETTING_RULES.map(([, { name }]) => name)];
export const ON_OPTIONS = [
  'name',
  'where',
  'source',
  'traceId',
  'correlationId',
  'from',
  'priority',
  'includeErased',
  ...SETTING_OPTIONS,
];
const RETRY_OPTIONS = ['maxAttempts', 'backoff', 'initialDelay', 'maxDelay'];

/** Throws on an unknown option, as a misspelt option would otherwise be silently ignored. */
export function checkOptions(options: object, known: readonly string[], of: string): void {
  for (const name in options) {
    if (!known.includes(name)) throw invalid(`${of} has no option ${quoted(name)}; it has ${known.join(', ')}`);
  }
}

export function settingsOf({ retry = {}, ...options }: OnOptions): Partial<Settings> {
  checkOptions(retry, RETRY_OPTIONS, 'retry');
  return parseSettings({ ...options, ...retry });
}

export function startOf(from: string | Date | undefined): Start | undefined {
  if (from instanceof Date && Number.isNaN(from.getTime())) throw invalid('from is an invalid date');
  return from === undefined ? undefined : from instanceof Date ? { time: from.getTime() } : parseStart(String(from));
}
