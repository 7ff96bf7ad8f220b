import type { Letter, LetterRef } from '../../../core/broker/dead-letters.js';
import { PAGE } from '../../../core/broker/limit.js';
import { TAKEN_PREFIX, type TakenLetters, type TakenMessage } from '../../../core/broker/taken.js';
import { lockFile } from '../storage/file-lock.js';
import type { Store } from '../storage/store.js';
import { inPages } from './scan.js';

interface Row {
  id: number;
  origin: string;
  subscription: string;
  queue: string;
  letter: string;
}

const SELECT = `SELECT id, origin, subscription, queue, letter
  FROM taken_letters WHERE (@origin IS NULL OR +origin = @origin)`;

const numberOf = (ref: LetterRef) => Number(ref.slice(TAKEN_PREFIX.length));

function letterOf({ id, origin, subscription, queue, letter }: Row): Letter {
  const ref = TAKEN_PREFIX + id;
  return { id: ref, ref, subscription, queue, origin, state: 'dead', ...JSON.parse(letter) };
}

export function sqliteTakenLetters(store: Store, path: string | undefined): TakenLetters {
  return {
    lock: async () => (path === undefined ? () => {} : lockFile(`${path}-taken-lock`)),
    keep: (origin, letters) =>
      store.write(() => {
        for (const { subscription, queue, nativeId = null, envelope, json, body, ...failure } of letters) {
          const { error, attempts, failedAt, rounds } = failure;
          const letter = JSON.stringify({ error, attempts, failedAt, rounds });
          store.run(
            `INSERT INTO taken_letters SELECT @id, @origin, @subscription, @queue, @nativeId, @letter, @envelope, @json, @body
             WHERE NOT EXISTS (SELECT 1 FROM taken_letters
               WHERE origin = @origin AND subscription = @subscription AND queue = @queue AND native_id = @nativeId)`,
            { id: store.nextSerial(), origin, subscription, queue, nativeId, letter, envelope, json, body },
          );
        }
      }),
    scan: ({ name = null, origin = null }, limit, signal) =>
      inPages(store, signal, (range) => {
        const letters: Letter[] = [];
        let bytes = 0;
        const rows = store.sql(
          `${SELECT} AND id > @after AND id <= @through AND (@name IS NULL OR @name IN (subscription, queue)) ORDER BY id`,
        );
        for (const row of rows.iterate({
          ...range,
          name,
          origin,
        }) as Iterable<Row>) {
          bytes += row.letter.length;
          if (letters.push(letterOf(row)) >= limit.count || bytes >= limit.bytes)
            return { pages: [letters], last: row.id };
        }
        return { pages: letters.length > 0 ? [letters] : [], last: undefined };
      }),
    get: (id, origin) =>
      store.read(() => {
        const row = store.row<Row>(`${SELECT} AND id = @id`, { id: numberOf(id), origin: origin ?? null });
        return row && letterOf(row);
      }),
    counts: (origin) =>
      store.read(() =>
        store.rows(
          'SELECT subscription, queue, count(*) AS count FROM taken_letters WHERE origin = ? GROUP BY 1, 2',
          origin,
        ),
      ),
    origins: (refs) =>
      store.read(() =>
        store.values(
          'SELECT DISTINCT +origin FROM taken_letters WHERE id IN (SELECT value FROM json_each(?))',
          JSON.stringify(refs.map(numberOf)),
        ),
      ),
    messages: (refs) =>
      store.read(() => {
        const messages: TakenMessage[] = [];
        let read = 0;
        for (let bytes = 0; read < refs.length && bytes < PAGE.bytes; read++) {
          const ref = refs[read] as LetterRef;
          const row = store.row<Omit<TakenMessage, 'ref'>>(
            'SELECT origin, subscription, envelope, event, body FROM taken_letters WHERE id = ?',
            numberOf(ref),
          );
          if (!row) continue;
          messages.push({ ...row, ref });
          bytes += row.body.length + row.envelope.length;
        }
        return { messages, read };
      }),
    forget: (refs) =>
      store.write(() => refs.filter((ref) => store.run('DELETE FROM taken_letters WHERE id = ?', numberOf(ref)) === 0)),
  };
}
