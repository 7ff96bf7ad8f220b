import type { KurrentDBClient } from '@kurrent/kurrentdb-client';
import { redactUrl } from '../../core/broker/redact.js';
import { EvtError, invalid, messageOf, quoted } from '../../core/errors.js';
import { type Mode, parseMode } from '../../core/publishing/outgoing.js';
import { sleep } from '../../core/time/waiting.js';
import { decodeUrlPart } from '../foreign/broker-url.js';
import { loadOptionalDriver } from '../foreign/optional-driver.js';

const OPTIONS = [
  ...[
    'stream',
    'mode',
    'tls',
    'tlsVerifyCert',
    'tlsCAFile',
    'userCertFile',
    'userKeyFile',
    'nodePreference',
    'connectionName',
  ],
  ...['defaultDeadline', 'keepAliveInterval', 'keepAliveTimeout', 'throwOnAppendFailure'],
  ...['dnsDiscover', 'discoveryInterval', 'gossipTimeout', 'maxDiscoverAttempts'],
];
const OUTAGE_TYPES = ['unavailable', 'not-leader', 'cancelled', 'timeout', 'deadline-exceeded'];
const GRPC_PERMISSION_DENIED = 7;
const EXAMPLE = 'Write it like kurrentdb://user:password@host:2113, with ?tls=false for an insecure server.';

export interface Driver {
  api: typeof import('@kurrent/kurrentdb-client');
  services: typeof import('@kurrent/kurrentdb-client/generated/kurrentdb/protocols/v1/streams_grpc_pb.js');
  messages: typeof import('@kurrent/kurrentdb-client/generated/kurrentdb/protocols/v1/streams_pb.js');
  shared: typeof import('@kurrent/kurrentdb-client/generated/kurrentdb/protocols/v1/shared_pb.js');
}

async function loadDriver(): Promise<Driver> {
  return {
    api: await import('@kurrent/kurrentdb-client'),
    services: await import('@kurrent/kurrentdb-client/generated/kurrentdb/protocols/v1/streams_grpc_pb.js'),
    messages: await import('@kurrent/kurrentdb-client/generated/kurrentdb/protocols/v1/streams_pb.js'),
    shared: await import('@kurrent/kurrentdb-client/generated/kurrentdb/protocols/v1/shared_pb.js'),
  };
}

export class Connection {
  constructor(
    readonly driver: Driver,
    readonly client: KurrentDBClient,
    readonly target: string,
    /** The default stream for reads and appends. */
    readonly stream: string | undefined,
    readonly mode: Mode | undefined,
  ) {}

  /** Translates a driver error into an EvtError. `action` is a verb phrase that follows "Cannot" in the message. */
  explain(raw: unknown, action: string): EvtError {
    if (raw instanceof EvtError) return raw;
    const cause = this.driver.api.convertToCommandError(raw as Error) as Error & { type?: string; code?: number };
    const said = messageOf(cause).replace(/^\d+ [A-Z_]+: /, '');
    if (cause.type === 'access-denied' || cause.code === GRPC_PERMISSION_DENIED)
      return new EvtError('denied', `Not allowed to ${action} on ${this.target}`, {
        hint: "Check the URL's user and password. By default, $all and parked messages are for $admins only.",
        cause,
      });
    if (OUTAGE_TYPES.includes(cause.type ?? '') || /^Failed to discover/.test(said))
      return new EvtError('unreachable', `Cannot reach ${this.target}: ${said.trim()}`, {
        hint: 'Is the server running? An insecure one needs ?tls=false.',
        cause,
      });
    const kind = cause.type === 'maximum-append-size-exceeded' ? 'invalid' : 'failed';
    return new EvtError(kind, `Cannot ${action} on ${this.target}: ${said}`, { cause });
  }

  async request<Result>(action: string, request: (client: KurrentDBClient) => Promise<Result>): Promise<Result> {
    try {
      return await request(this.client).catch(async (error: Error) => {
        if (!(this.driver.api.convertToCommandError(error) instanceof this.driver.api.NotLeaderError)) throw error;
        // Retrying is safe: a follower node rejected the request, and told the client which node is the leader.
        await sleep(0);
        return request(this.client);
      });
    } catch (error) {
      throw this.explain(error, action);
    }
  }
}

/** Validates the URL before the driver sees it, because the driver prints the password on an unknown option. */
function parseUrl(url: string): { text: string; stream: string | undefined; mode: Mode | undefined } {
  const [, discover = '', credentials = '', hosts = '', query = ''] =
    /^[a-z]+(\+discover)?:\/\/([^:@?&]+:[^@?&:]+@)?([\w.:,-]+)\/?(?:\?(.*))?$/is.exec(url.trim()) ?? [];
  if (hosts === '')
    throw invalid(`${quoted(redactUrl(url))} is not a valid URL`, `${EXAMPLE} Percent-encode a password.`);
  let stream: string | undefined;
  let mode: Mode | undefined;
  const forClient: string[] = [];
  for (const option of query.split(/[&?]/).filter(Boolean)) {
    const [name = '', value = ''] = option.split(/=(.*)/s);
    if (!OPTIONS.some((known) => known.toLowerCase() === name.toLowerCase()))
      throw invalid(`The URL has an unknown parameter, ${quoted(name)}`, `There is ${OPTIONS.join(', ')}.`);
    if (value === '') throw invalid(`The URL's parameter ${quoted(name)} is empty`);
    if (name.toLowerCase() === 'stream') stream = decodeUrlPart(value);
    else if (name.toLowerCase() === 'mode') mode = parseMode(value);
    else forClient.push(`${forClient.length === 0 ? '?' : '&'}${option}`);
  }
  return { text: `kurrentdb${discover.toLowerCase()}://${credentials}${hosts}${forClient.join('')}`, stream, mode };
}

export async function connect(url: string): Promise<Connection> {
  const { text, stream, mode } = parseUrl(url);
  const driver = await loadOptionalDriver('KurrentDB', ['@kurrent/kurrentdb-client@1.3.1'], loadDriver);
  try {
    return new Connection(driver, driver.api.KurrentDBClient.connectionString(text), redactUrl(url), stream, mode);
  } catch (error) {
    const password = /:\/\/[^:@]+:([^@]+)@/.exec(text)?.[1];
    const said = password ? messageOf(error).replaceAll(password, '***') : messageOf(error);
    throw invalid(`${quoted(redactUrl(url))} is not a valid URL: ${said}`, EXAMPLE);
  }
}
