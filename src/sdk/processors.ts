import type { Attempt } from '../core/delivery/attempt.js';
import { AttemptContext, type HandlerContext } from '../core/delivery/context.js';
import { invalid } from '../core/errors.js';
import type { CloudEvent } from '../core/events/cloud-event.js';
import { parseJson } from '../core/json/values.js';
import { checkStreamName } from '../core/streams/append.js';
import { readDocument, readDocuments } from '../core/streams/documents.js';
import { projectionHandler } from '../core/streams/projection.js';
import { checkCategory } from '../core/streams/read.js';
import { parseCount } from '../core/subscriptions/settings.js';
import type { Named } from './names.js';
import { checkOptions, type OnOptions, SETTING_OPTIONS, settingsOf, startOf } from './options.js';
import { LiveProcessor, type Processor, type ProcessorPlan, type StartFrom } from './processor.js';
import type { Session } from './session.js';

type Ordering = 'concurrency' | 'ordered' | 'strategy';

export interface ProcessorOptions<Event = CloudEvent>
  extends Omit<OnOptions, Ordering | 'name' | 'from' | 'priority' | 'traceId' | 'correlationId'> {
  /** The name under which the checkpoint is stored. Processes that share a name handle its events one at a time. */
  name: string;
  /** Types or patterns. The default is every event. */
  canHandle?: Named | readonly Named[];
  stream?: string;
  category?: string;
  /** Where the processor begins when it has no checkpoint yet. The default is `beginning`. */
  from?: string | Date;
  /** Where the processor begins this time, even if a checkpoint is stored. The default is `checkpoint`. */
  startFrom?: StartFrom;
  /** Called after each event that succeeds. Returning true stops the processor in this process, after that event. */
  stopAfter?(event: Event, context: HandlerContext): boolean | Promise<boolean>;
}

export interface ReactorOptions<Event = CloudEvent> extends ProcessorOptions<Event> {
  /** Receives each event at least once. */
  eachMessage(event: Event, context: HandlerContext): unknown;
}

export interface ProjectorOptions<State, Event = CloudEvent> extends ProcessorOptions<Event> {
  /** Builds the documents even though events that they need have been pruned. */
  allowPruned?: boolean;
  /** The default is the event's stream, or else its subject. Returning undefined skips the event. */
  documentId?(event: Event): string | number | bigint | undefined;
  initialState(): State;
  /** Returns the next state, which is stored as JSON, or null to delete the document. */
  evolve(state: State, event: Event, context: HandlerContext): State | null | Promise<State | null>;
}

export interface DocumentQuery {
  /** Lists only the documents whose ids sort after this id. */
  after?: string;
  limit?: number;
}

export interface Projector<State> extends Processor {
  get(id: string | number | bigint): Promise<State | undefined>;
  list(query?: DocumentQuery): Promise<{ id: string; document: State }[]>;
}

export interface Processing {
  reactor<Event = CloudEvent>(options: ReactorOptions<Event>): Processor;
  projector<State, Event = CloudEvent>(options: ProjectorOptions<State, Event>): Projector<State>;
  /** Reads a document that a projector has stored, even if the projector runs in another process. */
  readDocument<State = unknown>(projector: string, id: string | number | bigint): Promise<State | undefined>;
  readDocuments<State = unknown>(projector: string, query?: DocumentQuery): Promise<{ id: string; document: State }[]>;
}

const IN_ORDER = { ordered: true, strategy: 'fifo' } as const;
const PROCESSOR_OPTIONS = [
  ...['name', 'canHandle', 'stream', 'category', 'where', 'source', 'from', 'startFrom', 'stopAfter', 'includeErased'],
  ...SETTING_OPTIONS.filter((option) => option !== 'concurrency' && !(option in IN_ORDER)),
];

export function checkFunctions(options: object, names: string[], of: string): void {
  const missing = names.find((name) => typeof (options as Record<string, unknown>)[name] !== 'function');
  if (missing) throw invalid(`${of} needs a function as ${missing}`);
}

function planOf<Event>(
  role: 'reactor' | 'projector',
  options: ProcessorOptions<Event>,
): Omit<ProcessorPlan, 'handlerFor'> {
  const { name, canHandle = '*', stream, category, where, source, startFrom, stopAfter } = options;
  if (name === undefined) throw invalid(`${role}() needs a name, under which its checkpoint is stored`);
  const written = [canHandle].flat();
  if (written.length === 0 || written.some((each) => !each || typeof each === 'function'))
    throw invalid(`canHandle takes types or patterns, such as ['Order.*']`);
  if (stream !== undefined) checkStreamName(stream);
  if (category !== undefined) checkCategory(category);
  const selection = { patterns: written.map(String), stream, category, where, source };
  const layers = { code: { ...settingsOf(options), ...IN_ORDER } };
  return {
    declaration: { name, role, ...selection, from: startOf(options.from), layers },
    startFrom,
    includeErased: options.includeErased,
    stopAfter: stopAfter && ((attempt) => stopAfter(attempt.event as Event, new AttemptContext(attempt, name))),
  };
}

export function processing(session: Session): Processing {
  const reading: Pick<Processing, 'readDocument' | 'readDocuments'> = {
    async readDocument<State>(projector: string, id: string | number | bigint) {
      const text = await session.use((broker) => readDocument(broker, projector, String(id)));
      return text === undefined ? undefined : (parseJson(text) as State);
    },
    async readDocuments<State>(projector: string, query: DocumentQuery = {}) {
      checkOptions(query, ['after', 'limit'], 'A list of documents');
      const limit = query.limit === undefined ? undefined : parseCount(query.limit);
      const found: { id: string; document: State }[] = [];
      await session.use(async (broker) => {
        for await (const { key, value } of readDocuments(broker, projector, query.after))
          if (found.push({ id: key, document: parseJson(value) as State }) === limit) break;
      });
      return found;
    },
  };

  function reactor<Event>(options: ReactorOptions<Event>): Processor {
    checkOptions(options, [...PROCESSOR_OPTIONS, 'eachMessage'], 'reactor()');
    checkFunctions(options, ['eachMessage'], 'reactor()');
    const handler = (attempt: Attempt) =>
      options.eachMessage(attempt.event as Event, new AttemptContext(attempt, options.name));
    return new LiveProcessor(session, { ...planOf('reactor', options), handlerFor: () => handler });
  }

  function projector<State, Event>(options: ProjectorOptions<State, Event>): Projector<State> {
    checkOptions(options, [...PROCESSOR_OPTIONS, 'allowPruned', 'documentId', 'initialState', 'evolve'], 'projector()');
    checkFunctions(options, ['initialState', 'evolve'], 'projector()');
    const { name, documentId, initialState } = options;
    let warned = false;
    const usualId = ({ event }: Attempt) => {
      const id = event.stream || event.subject || undefined;
      if (id === undefined && !warned)
        session.log(`${name}: passing over events with no stream or subject, such as ${event.type}; see documentId`);
      warned ||= id === undefined;
      return id;
    };
    const processor = new LiveProcessor(session, {
      ...planOf('projector', options),
      allowPruned: options.allowPruned === true,
      handlerFor: (broker) =>
        projectionHandler(broker, name, {
          documentId: documentId ? ({ event }) => documentId(event as Event) : usualId,
          initialState,
          evolve: (state, attempt) =>
            options.evolve(state as State, attempt.event as Event, new AttemptContext(attempt, name)),
        }),
    });
    return Object.assign(processor, {
      get: (id: string | number | bigint) => reading.readDocument<State>(name, id),
      list: (query?: DocumentQuery) => reading.readDocuments<State>(name, query),
    });
  }

  return { reactor, projector, ...reading };
}
