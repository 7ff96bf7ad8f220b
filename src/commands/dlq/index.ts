import type { Verb } from '../runtime/verb.js';
import { defineExport } from './export.js';
import { defineGroups } from './groups.js';
import { defineImport } from './import.js';
import { defineList } from './list.js';
import { definePurge } from './purge.js';
import { defineReplay } from './replay.js';
import { defineSetup } from './setup.js';
import { defineShow } from './show.js';
import { defineTake } from './take.js';

export function define(program: Verb): void {
  const dlq = program
    .verb('dlq', 'inspect, replay and purge dead letters')
    .examples('evt dlq groups', 'evt dlq list billing', 'evt dlq replay billing --error timeout --verify');
  defineGroups(dlq);
  defineList(dlq);
  defineShow(dlq);
  defineReplay(dlq);
  definePurge(dlq);
  defineExport(dlq);
  defineImport(dlq);
  defineTake(dlq);
  defineSetup(dlq);
}
