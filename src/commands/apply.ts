import { dirname, resolve } from 'node:path';
import { planApply, runApply } from '../core/apply/apply.js';
import { readManifest } from '../core/apply/manifest.js';
import type { Difference, Step } from '../core/apply/step.js';
import { invalid } from '../core/errors.js';
import { escapeTerminal } from '../core/escape-terminal.js';
import { MAX_YAML_BYTES } from '../core/yaml.js';
import { inlineJson } from '../views/json.js';
import { styleOf } from '../views/style.js';
import { clip } from '../views/text-width.js';
import type { Context } from './runtime/context.js';
import { openInput, readStart } from './runtime/files.js';
import { DRY_RUN_FLAG, REASON_FLAG, type Verb } from './runtime/verb.js';

interface ApplyFlags {
  file?: string;
  prune?: boolean;
  dryRun?: boolean;
  reason?: string;
}

const DEFAULT_FILE = 'evt.yaml';
const LONGEST_VALUE = 200;
const MAX_DIFFERENCES = 20;
const SIGNS = { create: ['+', 'green'], update: ['~', 'yellow'], remove: ['-', 'red'] } as const;

export function define(program: Verb): void {
  program
    .verb('apply', 'set defaults, subscriptions, schedules and event types from a file')
    .flag('-f, --file <file|->', `the file (default: ${DEFAULT_FILE})`, (path, previous) => {
      if (previous !== undefined) throw invalid('Apply one file at a time');
      return path;
    })
    .option('--prune', 'also remove what came from an earlier file and is not in this one')
    .option(...DRY_RUN_FLAG)
    .option(...REASON_FLAG)
    .examples('evt apply --dry-run', 'evt apply -f deploy/evt.yaml', 'evt apply --prune --yes')
    .run(run);
}

const readYaml = (path: string) => readStart(openInput(path), MAX_YAML_BYTES);

async function run(context: Context, flags: ApplyFlags): Promise<void> {
  const { io } = context;
  const { file = DEFAULT_FILE, dryRun } = flags;
  const name = file === '-' ? 'stdin' : file;
  const manifest = await readManifest(await readYaml(file), name, (path) => readYaml(resolve(dirname(file), path)));
  const broker = await context.writableBroker(flags);
  const steps = await planApply(broker, manifest, flags);
  const removals = steps.filter(({ action }) => action === 'remove');
  const isAsked = removals.length > 0 && !dryRun;
  if (isAsked) {
    io.printNote(`Remove from ${await context.targetLabel()}`);
    for (const step of removals)
      io.printNote([titleOf(step), ...step.notes].map((line) => `  ${escapeTerminal(line)}`).join('\n  '));
    await context.confirm(`Apply ${name}, and remove these?`);
  }
  if (!dryRun) await runApply(broker, steps, name, flags.reason);

  if (io.json) await io.writeRecords(steps.map(({ run: _, ...step }) => ({ ...step, dryRun })));
  else await io.writeLines([...steps.flatMap((step) => stepLines(context, step)), summaryOf(steps, dryRun)]);
  for (const { action, notes } of steps)
    if (action !== 'remove' || !isAsked) for (const note of notes) io.printNote(escapeTerminal(note), 'yellow');
  const leftovers = steps.filter(({ action }) => action === 'leftover').map(titleOf);
  if (leftovers.length > 0)
    io.printNote(
      escapeTerminal(`Not in ${name}, and kept: ${leftovers.join(', ')}. Remove them with --prune.`),
      'yellow',
    );
}

function titleOf({ kind, name }: Step): string {
  return kind === 'defaults' ? kind : `${kind} ${name}`;
}

function stepLines({ io, view }: Context, step: Step): string[] {
  const { action, differences } = step;
  if (action === 'unchanged' || action === 'leftover') return [];
  const [sign, colour] = SIGNS[action];
  const describe = ({ key, from, to }: Difference) => {
    const show = (value: string | undefined) => {
      if (value === undefined) return '(unset)';
      if (key !== 'data') return clip(escapeTerminal(value), LONGEST_VALUE);
      const data = { bytes: Buffer.from(value), start: 0, names: ['data'] };
      return inlineJson(data, { mask: view.mask, style: styleOf(false) }, LONGEST_VALUE);
    };
    return `    ${io.style.dim(`${escapeTerminal(key)}:`)} ${action === 'create' ? '' : `${show(from)} -> `}${show(to)}`;
  };
  const more = differences.length - MAX_DIFFERENCES;
  return [
    io.style[colour](`${sign} ${escapeTerminal(titleOf(step))}`),
    ...differences.slice(0, MAX_DIFFERENCES).map(describe),
    ...(more > 0 ? [`    and ${more} more, which -o json shows`] : []),
  ];
}

function summaryOf(steps: Step[], dryRun: boolean | undefined): string {
  const count = (wanted: Step['action']) => steps.filter(({ action }) => action === wanted).length;
  const changes = (['create', 'update', 'remove'] as const)
    .filter((action) => count(action) > 0)
    .map((action) => `${count(action)} ${dryRun ? `to ${action}` : `${action}d`}`);
  const counts = [...changes, `${count('unchanged')} unchanged`].join(', ');
  return `${changes.length === 0 ? 'Nothing to change' : dryRun ? 'Dry run' : 'Applied'}: ${counts}`;
}
