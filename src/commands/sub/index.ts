import type { Verb } from '../runtime/verb.js';
import { defineCreate } from './create.js';
import { defineDelete } from './delete.js';
import { defineList } from './list.js';
import { definePause } from './pause.js';
import { defineRun } from './run.js';
import { defineSeek } from './seek.js';
import { defineShow } from './show.js';
import { defineUpdate } from './update.js';

export function define(program: Verb): void {
  const sub = program
    .verb('sub', 'create, inspect, pause and run subscriptions')
    .examples(`evt sub create billing 'Order.*'`, 'evt sub run billing --exec ./bill.sh', 'evt sub list');
  for (const add of [
    defineList,
    defineShow,
    defineCreate,
    defineUpdate,
    defineDelete,
    definePause,
    defineSeek,
    defineRun,
  ])
    add(sub);
}
