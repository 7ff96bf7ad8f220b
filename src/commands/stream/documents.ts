import type { StoredRecord } from '../../core/broker/records.js';
import { EvtError, quoted } from '../../core/errors.js';
import { RawJson } from '../../core/json/values.js';
import { readDocument, readDocuments } from '../../core/streams/documents.js';
import { parseCount } from '../../core/subscriptions/settings.js';
import { indentedJson, inlineJson } from '../../views/json.js';
import { styleOf } from '../../views/style.js';
import type { Context } from '../runtime/context.js';
import { LIMIT_FLAG, type Listing, printLongList } from '../runtime/listing.js';
import type { Verb } from '../runtime/verb.js';

type Document = Pick<StoredRecord, 'key' | 'value'>;

const LONGEST_DOCUMENT = 300;

export function defineDocuments(stream: Verb): void {
  stream
    .verb('documents <projector> [id]', "print a projector's documents, or one of them")
    .flag(...LIMIT_FLAG, parseCount)
    .examples('evt stream documents carts', 'evt stream documents carts cart-7 -o json')
    .run(run);
}

const record = ({ key, value }: Document) => ({ id: key, document: new RawJson(value) });
const nodeOf = (json: string) => ({ bytes: Buffer.from(json), start: 0, names: ['data'] });

async function run(context: Context, projector: string, id: string | undefined, flags: { limit?: number }) {
  const { io, view } = context;
  const broker = await context.broker();
  if (id !== undefined) {
    const value = await readDocument(broker, projector, id);
    if (value === undefined) throw new EvtError('not-found', `${projector} has no document ${quoted(id)}`);
    return io.json ? io.writeRecords([record({ key: id, value })]) : io.writeLines(indentedJson(nodeOf(value), view));
  }
  const plain = { ...view, style: styleOf(false) };
  const listing: Listing<Document> = {
    columns: [
      { title: 'ID', text: ({ key }) => key, paint: () => io.style.bold },
      { title: 'DOCUMENT', text: ({ value }) => inlineJson(nodeOf(value), plain, LONGEST_DOCUMENT), minWidth: 12 },
    ],
    record,
    empty: `${projector} has no documents yet.`,
  };
  await printLongList<Document>(io, readDocuments(broker, projector), listing, flags.limit);
}
