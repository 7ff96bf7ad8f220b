import type { RecordQuery } from '../../../core/broker/records.js';
import type { Message } from '../wire/message.js';
import type { Stream } from '../wire/stream.js';
import { textOf } from './layout.js';

/** How long a listing may reuse its sorted names for the next page, rather than sorting again. */
const CONTINUES_MS = 10_000;

interface Named {
  name: string;
  /** The name in UTF-8, because every broker sorts its lists by UTF-8 bytes. */
  bytes: Buffer;
  subject: string;
}

/** Lists subjects sorted by the name in their last token. JetStream itself keeps subjects in no order. */
export class NameIndex {
  private latest: { list: string; sorted: Named[]; endedWith: string | undefined; at: number } | undefined;

  /** `nameOf` reads the name from the message when the name was too long to fit in the subject. */
  constructor(
    private readonly stream: Stream,
    private readonly nameOf: (message: Message) => string,
  ) {}

  /** Returns a page of items. `itemOf` builds each from its subject's last message, or returns undefined to skip it. */
  async page<Item>(
    filter: string,
    { after, descending = false }: RecordQuery,
    count: number,
    itemOf: (last: Message) => Item | undefined,
  ): Promise<Item[]> {
    const { latest } = this;
    const list = `${filter} ${descending}`;
    const continues =
      after !== undefined &&
      latest?.list === list &&
      latest.endedWith === after &&
      performance.now() - latest.at < CONTINUES_MS;
    const order = (a: Buffer, b: Buffer) => (descending ? b.compare(a) : a.compare(b));
    const sorted = continues ? latest.sorted : (await this.names(filter)).sort((a, b) => order(a.bytes, b.bytes));
    const past = after === undefined ? undefined : Buffer.from(after);
    let at = past ? sorted.findIndex(({ bytes }) => order(bytes, past) > 0) : 0;
    const items: Item[] = [];
    while (at !== -1 && at < sorted.length && items.length < count) {
      const next = sorted.slice(at, at + count - items.length);
      at += next.length;
      for (const last of await this.stream.getAll(next.map(({ subject }) => ({ last_by_subj: subject })))) {
        const item = last && itemOf(last);
        if (item !== undefined) items.push(item);
      }
    }
    this.latest =
      items.length < count ? undefined : { list, sorted, endedWith: sorted[at - 1]?.name, at: performance.now() };
    return items;
  }

  private async names(filter: string): Promise<Named[]> {
    const named: Named[] = [];
    for (const [subject] of await this.stream.subjects(filter)) {
      let name = textOf(subject.slice(subject.lastIndexOf('.') + 1));
      const last = name === undefined ? await this.stream.last(subject) : undefined;
      if (last) name = this.nameOf(last);
      if (name !== undefined) named.push({ name, bytes: Buffer.from(name), subject });
    }
    return named;
  }
}
