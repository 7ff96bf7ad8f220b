import { Redis } from 'ioredis';
import { EvtError, invalid, messageOf, quoted } from '../../core/errors.js';
import { decodeUrlPart, hostOf, parseBrokerUrl } from '../operated/parameters.js';
import { serverNameOf, trustHint } from '../tls.js';

const CONNECT_MS = 10_000;
/** A server that says nothing for this long, with a command waiting, is taken to be gone. */
const SILENCE_MS = 30_000;

export interface Address {
  url: URL;
  database: number;
  /** A pending entry is a dead letter once it has been delivered this many times. */
  deadAfter: number;
  /** The one stream to read and publish to, for events that carry their own types. */
  stream: string | undefined;
  /** The field that a published event goes in. */
  field: string;
  target: string;
}

export function parseAddress(text: string): Address {
  const url = parseBrokerUrl(text, ['deadAfter', 'stream', 'field'], 'redis://:password@host:6379/0');
  const database = url.pathname.slice(1) || '0';
  if (!/^\d{1,9}$/.test(database))
    throw invalid(`The URL's database, ${quoted(database)}, is not a number`, 'To name one stream, write ?stream=KEY');
  const deadAfter = url.searchParams.get('deadAfter') ?? '3';
  if (!/^[1-9]\d{0,8}$/.test(deadAfter))
    throw invalid(`deadAfter=${quoted(deadAfter)} is not a number of deliveries, 1 or more`);
  const stream = url.searchParams.get('stream') ?? undefined;
  const place = `${url.protocol}//${url.hostname}:${url.port || 6379}${Number(database) === 0 ? '' : `/${database}`}`;
  return {
    url,
    database: Number(database),
    deadAfter: Number(deadAfter),
    stream,
    field: url.searchParams.get('field') ?? 'event',
    target: stream === undefined ? place : `${place}?stream=${stream}`,
  };
}

/** The first word of a refusal from the server, such as `WRONGTYPE`. */
export function refusalCode(error: unknown): string | undefined {
  const { name, message } = (error instanceof EvtError ? (error.cause ?? {}) : error) as Error;
  return name === 'ReplyError' ? message.split(' ', 1)[0] : undefined;
}

function translate(cause: unknown, { target }: Address): EvtError {
  const code = refusalCode(cause);
  const text = messageOf(cause) || String((cause as NodeJS.ErrnoException).code);
  if (code === undefined || code === 'LOADING')
    return new EvtError('unreachable', `Cannot reach ${target}: ${text}`, {
      hint: trustHint(text) ?? 'Is the server running?',
      cause,
    });
  if (code === 'NOAUTH' || code === 'WRONGPASS')
    return new EvtError('denied', `Redis at ${target} refused the login`, {
      hint: 'Give the password in the URL, or in REDISCLI_AUTH.',
    });
  // A server that does not know a command repeats its arguments, which may be a password.
  const said = text.replace(/, with args beginning with:.*/s, '');
  return new EvtError(
    code === 'NOPERM' || code === 'READONLY' ? 'denied' : 'failed',
    `Redis at ${target} refused: ${said}`,
    { cause },
  );
}

type Argument = string | number | Buffer;

const flat = (words: (Argument | Argument[])[]) => ([] as Argument[]).concat(...words);

/** One connection, made again on the first use after it is lost. No command is ever sent twice. */
export class Connection {
  private connecting: Promise<Redis> | undefined;
  private client: Redis | undefined;
  private closed = false;

  constructor(readonly address: Address) {}

  /** Text in the reply comes as strings. */
  async call<Reply>(command: string, ...words: (Argument | Argument[])[]): Promise<Reply> {
    return this.answer((await this.ready()).call(command, flat(words)));
  }

  /** Text in the reply comes as bytes. */
  async callForBytes<Reply>(command: string, ...words: (Argument | Argument[])[]): Promise<Reply> {
    return this.answer((await this.ready()).callBuffer(command, flat(words)));
  }

  /** Sends the commands in one write. Gives each one's reply, or its error. */
  async pipeline(commands: [string, ...Argument[]][]): Promise<unknown[]> {
    const pipeline = (await this.ready()).pipeline();
    for (const [command, ...words] of commands) pipeline.call(command, words);
    const results = await this.answer<[Error | null, unknown][]>(pipeline.exec());
    return results.map(([error, reply]) => (error ? translate(error, this.address) : reply));
  }

  ready(): Promise<Redis> {
    if (this.closed) return Promise.reject(new EvtError('invalid', 'The connection is closed'));
    this.connecting ??= this.connect();
    return this.connecting;
  }

  close(): void {
    this.closed = true;
    if (this.client?.status !== 'end') this.client?.disconnect();
  }

  private answer<Reply>(reply: Promise<unknown>): Promise<Reply> {
    return (reply as Promise<Reply>).catch((error: unknown) => Promise.reject(translate(error, this.address)));
  }

  private async connect(): Promise<Redis> {
    const { url, database } = this.address;
    const client = new Redis({
      host: hostOf(url),
      port: Number(url.port || 6379),
      username: decodeUrlPart(url.username),
      password: decodeUrlPart(url.password) || (process.env.REDISCLI_AUTH ?? ''),
      ...(url.protocol === 'rediss:' && { tls: serverNameOf(hostOf(url)) }),
      protocol: 2,
      lazyConnect: true,
      enableReadyCheck: false,
      disableClientInfo: true,
      retryStrategy: null,
      connectTimeout: CONNECT_MS,
      socketTimeout: SILENCE_MS,
      disconnectTimeout: 0,
    });
    this.client = client;
    let problem: unknown;
    const forget = () => {
      if (this.client === client) this.connecting = undefined;
    };
    client.on('close', forget).on('error', (error) => {
      problem ??= error;
    });
    try {
      await client.connect();
      // ioredis carries on in database 0 when its own SELECT is refused.
      if (database !== 0) await client.select(database);
      return client;
    } catch (error) {
      forget();
      if (client.status !== 'end') client.disconnect();
      throw translate(problem ?? error, this.address);
    }
  }
}
