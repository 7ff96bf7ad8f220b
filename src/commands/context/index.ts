import { removeContext, useContext } from '../../brokers/context-changes.js';
import type { Context } from '../runtime/context.js';
import type { Verb } from '../runtime/verb.js';
import { defineAdd } from './add.js';
import { contextRecord, defineList, noteOverride, shownUrl } from './list.js';

export function define(program: Verb): void {
  const contexts = program
    .verb('context', 'name the brokers that you work with')
    .examples('evt context add staging nats://bus-1:4222', 'evt context use staging', 'evt status --context staging');
  defineAdd(contexts);
  defineList(contexts);
  contexts
    .verb('use <name>', 'make it the target of commands that name no other')
    .examples('evt context use staging', 'evt context use embedded')
    .run(use);
  contexts
    .verb('remove <name>', 'forget a context; its broker is untouched')
    .alias('rm')
    .examples('evt context remove staging')
    .run(remove);
}

async function use({ io }: Context, name: string): Promise<void> {
  const context = useContext(name);
  await io.result(
    { ...contextRecord(name, context), current: true },
    `Now using ${name} (${shownUrl(context)})${context.readOnly ? ', read-only' : ''}`,
  );
  noteOverride(io);
}

async function remove({ io }: Context, name: string): Promise<void> {
  const { wasCurrent } = removeContext(name);
  await io.result(
    { name, removed: true },
    `Removed context ${name}${wasCurrent ? '; commands now use the embedded store' : ''}`,
  );
}
