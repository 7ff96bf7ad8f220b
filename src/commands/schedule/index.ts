import type { Verb } from '../runtime/verb.js';
import { defineAdd } from './add.js';
import { defineList } from './list.js';
import { defineRemove } from './remove.js';

export function define(program: Verb): void {
  const schedule = program
    .verb('schedule', 'publish events on a clock')
    .examples(`evt schedule add report 'every monday at 09:00' Report.due`, 'evt schedule list');
  for (const add of [defineList, defineAdd, defineRemove]) add(schedule);
}
