import { contextsOf, readConfig, resolveTarget } from '../brokers/contexts.js';
import { openBroker } from '../brokers/open.js';
import { invalid } from '../core/errors.js';
import { normalizePatterns } from '../core/patterns/pattern.js';
import type { runDashboard } from '../ui/index.js';
import { maskOf } from '../views/mask.js';
import { wantsColour } from '../views/style.js';
import type { Context } from './runtime/context.js';
import { loadModule } from './runtime/load.js';
import { WHERE_FLAG } from './runtime/selection-flags.js';
import type { Verb } from './runtime/verb.js';

export function define(program: Verb): void {
  program
    .verb('dashboard [pattern...]', 'watch events, subscriptions and dead letters, and act on them (the default)')
    .flag(...WHERE_FLAG)
    .examples('evt', `evt dashboard 'Order.*' --where 'data.total > 100'`, 'evt --context production --read-only')
    .run((context, patterns: string[], { where }: { where?: string }) => showDashboard(context, { patterns, where }));
}

/** Resolves when the operator quits or the context's signal aborts. `notice` is a line that stays on the screen. */
export async function showDashboard(
  context: Context,
  { patterns, where, notice }: { patterns?: string[]; where?: string | undefined; notice?: string },
): Promise<void> {
  const { io, flags } = context;
  const selection = { patterns: normalizePatterns(patterns), where };
  if (io.json || !io.terminal.in || !io.terminal.out || process.env.TERM === 'dumb')
    throw invalid(
      `The dashboard ${io.json ? 'has no JSON output' : 'needs a terminal'}; try evt status, evt tail or evt --help`,
    );
  const { target, signal } = context;
  const mask = maskOf(readConfig().mask);
  const ui = (await loadModule('../dist/ui.js')) as { runDashboard: typeof runDashboard };
  await ui.runDashboard({
    target,
    selection,
    notice,
    mask,
    reveal: flags.reveal === true,
    colour: wantsColour(true),
    signal,
    contexts: () => [...contextsOf(readConfig()).keys()],
    targetOf: (name) => resolveTarget({ context: name, readOnly: flags.readOnly }),
    open: openBroker,
  });
}
