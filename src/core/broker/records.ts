export interface StoredRecord {
  key: string;
  value: string;
  revision: number;
}

export interface RecordWrite {
  space: string;
  key: string;
  /** The value to store, or null to delete the record. */
  value: string | null;
  /** The revision that the record must have now, or 0 if the key must not exist. */
  ifRevision?: number | undefined;
}

export interface RecordQuery {
  /** Start past this key, in the direction of reading. */
  after?: string | undefined;
  descending?: boolean | undefined;
}

/** A key-value store for defaults, event types, schedules, the audit and projected documents, grouped in spaces. */
export interface Records {
  get(space: string, key: string): Promise<StoredRecord | undefined>;
  /** Lists records in key order. */
  list(space: string, query: RecordQuery, count: number): Promise<StoredRecord[]>;
  /** Writes or deletes a record. Returns false, and changes nothing, if its revision differs from `ifRevision`. */
  write(write: RecordWrite): Promise<boolean>;
}

const RECORDS_A_PAGE = 500;

export async function* scanRecords(
  records: Records,
  space: string,
  query: RecordQuery = {},
): AsyncGenerator<StoredRecord> {
  for (let { after } = query; ; ) {
    const page = await records.list(space, { ...query, after }, RECORDS_A_PAGE);
    yield* page;
    if (page.length < RECORDS_A_PAGE) return;
    after = page.at(-1)?.key;
  }
}
