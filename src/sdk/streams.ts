import type { ExpectedVersion } from '../core/broker/log.js';
import { EvtError, invalid, quoted } from '../core/errors.js';
import { buildEvent } from '../core/events/build.js';
import type { CloudEvent } from '../core/events/cloud-event.js';
import { type Appended, appendToStream, checkStreamName } from '../core/streams/append.js';
import { openStream, parseVersion, type VersionRange } from '../core/streams/read.js';
import type { StreamVersion } from '../core/streams/versions.js';
import type { Events, EventType, IfDeclared, Named } from './names.js';
import { checkOptions, SEND_OPTIONS, type SendOptions } from './options.js';
import { checkFunctions, type Processing, processing } from './processors.js';
import { draftOf } from './send.js';
import type { Session } from './session.js';

export type { Processor, StartFrom } from './processor.js';
export type { DocumentQuery, ProcessorOptions, Projector, ProjectorOptions, ReactorOptions } from './processors.js';
export type { Appended, ExpectedVersion, StreamVersion, VersionRange };

type Declared = {
  [Type in EventType]: { type: Named<Type> } & (undefined extends Events[Type]
    ? { data?: Events[Type] }
    : { data: Events[Type] });
}[EventType];

export type NewEvent = IfDeclared<Declared, { type: Named; data?: unknown }> & Omit<SendOptions, 'delay' | 'to'>;

export interface AppendOptions {
  /** The version of the stream's last event, `none` for a stream that must be new, or `exists`. */
  expectedVersion?: ExpectedVersion | undefined;
}

/** An event with the broker's metadata. `metadata` is not enumerable, so the event stays a valid CloudEvent. */
export type StreamEvent<Event = CloudEvent> = Event & {
  readonly metadata: { position: string; streamVersion: number; receivedAt: Date };
};

export interface StreamPlace {
  /** The version of the last event read, or `none`. Pass it to `appendToStream` as `expectedVersion`. */
  version: StreamVersion;
  exists: boolean;
}

export interface Aggregate<State> extends StreamPlace {
  state: State;
  /** The versions of the erased events, if there are any. */
  erased?: number[];
}

export interface AggregateOptions<State, Event = CloudEvent> extends VersionRange {
  /** Also gives `evolve` the events that `evt erase` has emptied. */
  includeErased?: boolean;
  initialState(): State;
  evolve(state: State, event: StreamEvent<Event>): State;
}

export interface StreamMethods extends Processing {
  /** Stores all the events or none. Fails with an EvtError of kind `conflict` if the version is not as expected. */
  appendToStream(stream: string, events: NewEvent | readonly NewEvent[], options?: AppendOptions): Promise<Appended>;
  readStream<Event = CloudEvent>(
    stream: string,
    range?: VersionRange,
  ): Promise<StreamPlace & { events: StreamEvent<Event>[] }>;
  aggregateStream<State, Event = CloudEvent>(
    stream: string,
    options: AggregateOptions<State, Event>,
  ): Promise<Aggregate<State>>;
}

const EVENT_MEMBERS = ['type', 'data', ...SEND_OPTIONS.filter((option) => option !== 'to')];

function expectedOf(options: AppendOptions): ExpectedVersion | undefined {
  if (typeof options !== 'object') throw invalid('appendToStream() takes its version as { expectedVersion }');
  checkOptions(options, ['expectedVersion'], 'appendToStream()');
  const { expectedVersion: given } = options;
  return given === undefined || given === 'none' || given === 'exists' ? given : parseVersion(given);
}

export function streamMethods(session: Session): StreamMethods {
  function read(stream: string, range: VersionRange, take: (event: StreamEvent<never>) => void): Promise<StreamPlace> {
    checkStreamName(stream);
    const [from, to] = [range.from, range.to].map((end) => (end === undefined ? end : parseVersion(end)));
    return session.use(async (broker) => {
      const opened = await openStream(broker, stream, { from, to }, session.signal);
      for await (const { events, meta } of opened?.pages ?? []) {
        for (const [index, { position, streamVersion, receivedAt }] of meta.entries()) {
          const event = events[index]?.parse() as CloudEvent;
          const value = { position, streamVersion, receivedAt: new Date(receivedAt) };
          take(Object.defineProperty(event, 'metadata', { value, enumerable: false }) as never);
        }
      }
      return { version: opened?.version ?? 'none', exists: opened !== undefined };
    });
  }

  return {
    ...processing(session),

    async appendToStream(stream, given, options = {}) {
      checkStreamName(stream);
      const expected = expectedOf(options);
      const events = [given].flat().map((event) => {
        checkOptions(event, EVENT_MEMBERS, 'An event');
        const { type, data, ...rest } = event as SendOptions & { type: Named; data?: unknown };
        return buildEvent({ ...draftOf(session, type, data, rest), stream });
      });
      return session.use((broker) => appendToStream(broker, stream, events, expected));
    },

    async readStream(stream, range = {}) {
      checkOptions(range, ['from', 'to'], 'readStream()');
      const events: never[] = [];
      return { ...(await read(stream, range, (event) => events.push(event))), events };
    },

    async aggregateStream(stream, options) {
      checkOptions(options, ['initialState', 'evolve', 'from', 'to', 'includeErased'], 'aggregateStream()');
      checkFunctions(options, ['initialState', 'evolve'], 'aggregateStream()');
      let state = options.initialState();
      let next = Number(options.from ?? 0);
      const erased: number[] = [];
      const gap = () =>
        new EvtError('failed', `Stream ${quoted(stream)} no longer has version ${next}, so its state cannot be built`, {
          hint: 'It has been pruned. Start from a snapshot, with the option from.',
        });
      const place = await read(stream, options, (event: StreamEvent) => {
        if (event.metadata.streamVersion !== next) throw gap();
        if (event.evterased) erased.push(next);
        next++;
        if (event.evterased && !options.includeErased) return;
        const before = state;
        state = options.evolve(before, event as never);
        if ((state === undefined && before !== undefined) || state instanceof Promise)
          throw invalid(`evolve() must return the state itself, and did not for ${event.type}`);
      });
      if (place.version !== 'none' && next <= place.version) throw gap();
      return { ...place, state, ...(erased.length > 0 && { erased }) };
    },
  };
}
