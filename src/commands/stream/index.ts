import type { Verb } from '../runtime/verb.js';
import { defineDocuments } from './documents.js';
import { defineList } from './list.js';
import { defineRead } from './read.js';

export function define(program: Verb): void {
  const stream = program
    .verb('stream', "read event-sourced streams and projectors' documents")
    .examples('evt stream list --category order', 'evt stream read order-123', 'evt stream documents carts');
  for (const add of [defineList, defineRead, defineDocuments]) add(stream);
}
