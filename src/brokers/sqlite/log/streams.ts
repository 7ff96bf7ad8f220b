import type { StreamSummary, Streams } from '../../../core/broker/log.js';
import type { Store } from '../storage/store.js';

const SUMMARIES = 'SELECT name, version, last_at AS lastAt FROM streams';

export function sqliteStreams(store: Store): Streams {
  return {
    list: ({ category, after = '' }, count) =>
      store.read(() => {
        if (category === undefined)
          return store.rows<StreamSummary>(`${SUMMARIES} WHERE name > ? ORDER BY name LIMIT ?`, after, count);
        // "." sorts right after "-", so this range covers every name that starts with "CATEGORY-".
        const inCategory = `name > max(@after, @category) AND name < @category || '.' AND name >= @category || '-'`;
        return store.rows<StreamSummary>(
          `${SUMMARIES} WHERE name = @category AND name > @after UNION ALL ${SUMMARIES} WHERE ${inCategory} ORDER BY name LIMIT @count`,
          { category, after, count },
        );
      }),
    get: (name) => store.read(() => store.row(`${SUMMARIES} WHERE name = ?`, name)),
  };
}
