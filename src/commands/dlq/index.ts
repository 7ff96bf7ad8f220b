import type { Verb } from '../frame/verb.js';
import { defineList } from './list.js';
import { definePurge } from './purge.js';
import { defineReplay } from './replay.js';
import { defineSetup } from './setup.js';
import { defineShow } from './show.js';
import { defineTake } from './take.js';

export function define(program: Verb): void {
  const dlq = program
    .verb('dlq', 'inspect, replay and purge dead letters')
    .examples('evt dlq list', 'evt dlq replay billing --error timeout');
  defineList(dlq);
  defineShow(dlq);
  defineReplay(dlq);
  definePurge(dlq);
  defineTake(dlq);
  defineSetup(dlq);
}
