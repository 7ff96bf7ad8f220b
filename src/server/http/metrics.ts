import type { SubscriptionInfo } from '../../core/broker/subscriptions.js';
import { LEVELS, readStatus } from '../../core/operations/status.js';
import type { Service } from '../service.js';
import type { HttpResponse } from './response.js';

type Sample = [labels: string, value: number | null];

/** Formats one metric family. A value that the broker cannot report is left out, never shown as 0. */
function family(name: string, help: string, samples: Sample[] | number | null): string {
  const known = (Array.isArray(samples) ? samples : [['', samples]]).filter(([, value]) => value !== null);
  const type = name.endsWith('_total') ? 'counter' : 'gauge';
  const lines = known.map(([labels, value]) => `evt_${name}${labels} ${value}\n`);
  return `# HELP evt_${name} ${help}\n# TYPE evt_${name} ${type}\n${lines.join('')}`;
}

function labelOf({ name }: SubscriptionInfo): string {
  return `{subscription="${name.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"}`;
}

function waitedSeconds({ pending, oldestPendingAt }: SubscriptionInfo): number | null {
  if (pending === 0) return 0;
  return oldestPendingAt === null ? null : Math.max(0, Date.now() - oldestPendingAt) / 1000;
}

export async function metrics({ broker, appender, counts }: Service, waitingCallbacks: number): Promise<HttpResponse> {
  const { level, perSecond, subscriptions } = await readStatus(broker);
  const each = (name: string, help: string, read: (info: SubscriptionInfo) => number | null) =>
    family(
      `subscription_${name}`,
      help,
      subscriptions.map(({ info }) => [labelOf(info), read(info)]),
    );
  const levels = subscriptions.map((one): Sample => [labelOf(one.info), LEVELS.indexOf(one.level)]);
  const families = [
    family('status', 'As evt status --check: 0 ok, 1 warning, 2 critical.', LEVELS.indexOf(level)),
    family('events_per_second', 'Events that the broker stored, over the last minute.', perSecond),
    family('subscription_status', '0 ok, 1 warning, 2 critical.', levels),
    each('pending', 'Events not yet finished or dead.', ({ pending }) => pending),
    each('in_flight', 'Events that a worker holds.', ({ inFlight }) => inFlight),
    each('dead', 'Dead letters that have not expired.', ({ dead }) => dead),
    each('expired', 'Dead letters past their retention.', ({ expired }) => expired),
    each('handled_total', 'Events finished.', ({ handled }) => handled),
    each('workers', 'Workers running.', ({ workers }) => workers),
    each('paused', '1 while it is paused.', ({ pause }) => (pause ? 1 : 0)),
    each('oldest_pending_seconds', 'How long the oldest pending event has waited.', waitedSeconds),
    family('server_published_total', 'Events stored through this server.', appender.counts.published),
    family(
      'server_duplicates_total',
      'Events sent to this server that were stored already.',
      appender.counts.duplicates,
    ),
    family('server_refused_total', 'HTTP requests and WebSocket handshakes that failed.', counts.refused),
    family('server_connections', 'Open WebSockets.', counts.connections),
    family('server_callbacks', 'Replies waiting to be posted.', waitingCallbacks),
    family('server_resident_bytes', 'Memory that the server uses.', process.memoryUsage.rss()),
  ];
  return {
    status: 200,
    headers: { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' },
    body: families.join(''),
  };
}
