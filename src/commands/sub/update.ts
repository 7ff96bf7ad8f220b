import { invalid } from '../../core/errors.js';
import type { Selection } from '../../core/filters/selection.js';
import { updateSubscription } from '../../core/subscriptions/change.js';
import { findSubscription } from '../../core/subscriptions/find.js';
import { settingNamed } from '../../core/subscriptions/settings.js';
import type { Context } from '../runtime/context.js';
import { hintAtPatterns } from '../runtime/pattern-hints.js';
import { WHERE_FLAG } from '../runtime/selection-flags.js';
import { REASON_FLAG, type Verb } from '../runtime/verb.js';
import { subscriptionRecord } from './record.js';
import { settingsOf, withSettingFlags } from './setting-flags.js';

interface UpdateFlags {
  where?: string;
  source?: string;
  unset?: string[];
  reason?: string;
}

const NARROWINGS = ['where', 'source'] as const;

export function defineUpdate(sub: Verb): void {
  const update = sub
    .verb('update <name> [pattern...]', "change a subscription's settings, or what it receives from now on")
    .flag(...WHERE_FLAG)
    .option('--source <source>', 'only events from this sender');
  withSettingFlags(update)
    .repeated('--unset <setting>', "lift the operator's setting, or remove where or source", (text) => text.split(','))
    .option(...REASON_FLAG)
    .examples(
      'evt sub update billing --concurrency 2',
      'evt sub update billing --unset concurrency',
      `evt sub update billing 'Order.*' 'Refund.*'`,
    )
    .run(run);
}

async function run(context: Context, name: string, patterns: string[], flags: UpdateFlags): Promise<void> {
  const selection: Partial<Selection> = patterns.length > 0 ? { patterns } : {};
  for (const key of NARROWINGS) if (flags[key] !== undefined || flags.unset?.includes(key)) selection[key] = flags[key];
  const set = settingsOf(flags);
  const unset = (flags.unset ?? []).filter((key) => !(key in selection)).map(settingNamed);
  const selects = Object.keys(selection).length > 0;
  if (!selects && Object.keys(set).length + unset.length === 0)
    throw invalid('There is nothing to change', 'Give patterns, a setting or --unset.');
  const broker = await context.writableBroker();
  const notes = await updateSubscription(broker, name, { selection, set, unset, reason: flags.reason });
  const info = await findSubscription(broker, name);
  await context.io.result(
    subscriptionRecord(info),
    `Updated ${name}${selects ? '. This applies to new events; what was pending stays pending.' : ''}`,
  );
  for (const note of notes) context.io.printNote(note, 'yellow');
  if (patterns.length > 0) await hintAtPatterns(broker, info.patterns, context.io);
}
