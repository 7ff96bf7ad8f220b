import { request } from '../core/publishing/request.js';
import { parseDuration } from '../core/time/durations.js';
import { indentedJson } from '../views/json.js';
import type { Context } from './runtime/context.js';
import { draftOf, type EventFlags, withEventFlags } from './runtime/event-flags.js';
import type { Verb } from './runtime/verb.js';

export function define(program: Verb): void {
  withEventFlags(program.verb('request <type>', "publish an event, and print its handler's return value"))
    .flag('--timeout <duration>', 'how long to wait for the reply (default: 30s)', parseDuration)
    .examples(
      `evt request Price.quote --data '{"sku":"A1"}'`,
      'evt request Price.quote --set sku=A1 --to pricing --timeout 5s',
    )
    .run(run);
}

async function run(context: Context, type: string, flags: EventFlags & { timeout?: number }): Promise<void> {
  const { io } = context;
  const draft = await draftOf(type, flags);
  const broker = await context.writableBroker();
  const reply = await request(broker, draft, { timeoutMs: flags.timeout }, context.signal);
  if ((io.format ?? (io.terminal.out ? 'pretty' : 'json')) === 'json') return io.writeJson(`${reply}\n`);
  await io.writeLines(indentedJson({ bytes: Buffer.from(reply), start: 0, names: ['data'] }, context.view));
}
