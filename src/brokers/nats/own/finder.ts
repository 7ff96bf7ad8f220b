import { crc32 } from 'node:zlib';
import type { FoundEvent, IndexedAttribute } from '../../../core/broker/tracking.js';
import type { Message } from '../wire/message.js';
import { scan } from '../wire/scanner.js';
import { GETS_AT_ONCE, type Stream } from '../wire/stream.js';
import { metaOf, storedEvent } from './entries.js';

/** At 20 bytes each. Later events are read again for each search. */
const MOST_INDEXED = 3_000_000;
const KEPT_MS = 60_000;

type Block = Record<IndexedAttribute, Uint32Array> & { seqs: Float64Array };

function blockOf(messages: Message[]): Block {
  const events = messages.map(storedEvent);
  const hashes = (attribute: IndexedAttribute) =>
    new Uint32Array(
      events.map((event) => {
        const value = event.text(attribute);
        return value === undefined ? 0 : crc32(value);
      }),
    );
  return {
    seqs: new Float64Array(messages.map(({ seq }) => seq)),
    id: hashes('id'),
    correlationid: hashes('correlationid'),
    causationid: hashes('causationid'),
  };
}

/** JetStream indexes only subjects. A trace searches once for each level, so one pass over the log is kept for a while. */
export class Finder {
  private index = { blocks: [] as Block[], count: 0, through: 0 };
  private expiry: NodeJS.Timeout | undefined;

  constructor(private readonly log: Stream) {}

  async find(attribute: IndexedAttribute, values: string[], count: number): Promise<FoundEvent[]> {
    const wanted = new Set<string | undefined>(values);
    const hashes = new Set(values.map((value) => crc32(value)));
    const found: FoundEvent[] = [];
    for await (const block of this.blocks()) {
      const seqs = [...block.seqs.filter((_, index) => hashes.has(block[attribute][index] as number))];
      while (seqs.length > 0) {
        for (const message of await this.log.getAll(seqs.splice(0, GETS_AT_ONCE).map((seq) => ({ seq })))) {
          const event = message && storedEvent(message);
          if (!event || !wanted.has(event.text(attribute))) continue;
          if (found.push({ json: event.json, ...metaOf(message) }) >= count) return found;
        }
      }
    }
    return found;
  }

  private async *blocks(): AsyncGenerator<Block> {
    const { index } = this;
    clearTimeout(this.expiry);
    this.expiry = setTimeout(() => {
      this.index = { blocks: [], count: 0, through: 0 };
    }, KEPT_MS).unref();
    let after = index.through;
    yield* [...index.blocks];
    for await (const messages of scan(this.log, { after, through: await this.log.head() })) {
      const block = blockOf(messages);
      const last = (messages.at(-1) as Message).seq;
      // Another search may be extending the index too.
      if (index.through === after && index.count < MOST_INDEXED) {
        index.blocks.push(block);
        index.count += messages.length;
        index.through = last;
      }
      after = last;
      this.expiry.refresh();
      yield block;
    }
  }
}
