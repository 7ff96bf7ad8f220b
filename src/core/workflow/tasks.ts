import { invalid, quoted } from '../errors.js';
import { compactJson } from '../json/compact.js';
import type { Path } from '../json/navigate.js';
import { parseDuration } from '../time/durations.js';
import { readYaml } from '../yaml.js';
import { Block } from './block.js';

/** The task members that evt refuses, because they decide whether a task runs, what it reads, or how it loops. */
const UNSUPPORTED = ['if', 'input', 'foreach'];

export interface WorkflowFile {
  name: string;
  bytes: Buffer;
  /** The file that holds the workflow's input, which `${ .path }` expressions read. */
  input?: { name: string; bytes: Buffer } | undefined;
  /** The name of the task to use when the file has several tasks. */
  task?: string | undefined;
}

export interface FoundTask {
  /** The value of the task's `listen` or `emit` member. */
  block: Block;
  task: Block;
  document: Block;
  /** Whether the document holds other work besides this block, which evt does not run. */
  isPart: boolean;
}

async function jsonOf({ name, bytes }: { name: string; bytes: Buffer }) {
  const file = await readYaml(bytes, name);
  return { json: compactJson(file.jsonAt([]) ?? 'null').bytes, placeOf: file.placeOf };
}

function* tasksIn(list: Block | undefined): Generator<Block> {
  for (const task of list?.isList ? list.parts().flatMap((item) => item.parts()) : []) {
    yield task;
    for (const inner of ['do', 'try']) yield* tasksIn(task.get(inner));
    for (const outer of ['catch', 'foreach']) yield* tasksIn(task.get(outer)?.get('do'));
    yield* tasksIn(task.get('fork')?.get('branches'));
    yield* tasksIn(task.get('with')?.get('subscription')?.get('foreach')?.get('do'));
  }
}

/** Treats `schedule.on` as a listen block. The workflow's own timeout does not apply to this wait. */
function scheduledOn({ json, source, path }: Block): FoundTask {
  const placeOf = ([, ...inside]: Path) => source.placeOf([...path, ...inside]);
  const block = new Block(Buffer.from(`{"to":${json}}`), { ...source, placeOf });
  return { block, task: block, document: block, isPart: true };
}

/** Finds the one `listen` or `emit` in a workflow, a list of tasks, a single task or a bare block. */
export async function findTask(kind: 'listen' | 'emit', file: WorkflowFile): Promise<FoundTask> {
  const { json, placeOf } = await jsonOf(file);
  const document = new Block(json, { placeOf, input: file.input && (await jsonOf(file.input)).json });
  const tasks = [document, ...tasksIn(document.isList ? document : document.get('do'))];
  const ofKind = tasks.filter((task) => task.get(kind));
  const candidates = ofKind.filter(({ name }) => file.task === undefined || name === file.task);
  const [task] = candidates;
  if (task && candidates.length === 1) {
    const construct = UNSUPPORTED.map((name) => task.get(name)).find(Boolean);
    if (construct) throw construct.refuse(`${quoted(construct.name)} is not supported in a ${kind} task`);
    const isPart = tasks.length > (task === document ? 1 : 2) || ['output', 'export'].some((name) => task.get(name));
    return { block: task.require(kind), task, document, isPart };
  }
  if (ofKind.length > 0) {
    const problem = task ? `several ${kind} tasks` : `no ${kind} task ${quoted(file.task ?? '')}`;
    throw invalid(`${file.name} has ${problem}`, `Name one with --task: ${ofKind.map(({ name }) => name).join(', ')}`);
  }
  if (document.get(kind === 'listen' ? 'to' : 'event'))
    return { block: document, task: document, document, isPart: false };
  const trigger = kind === 'listen' ? document.get('schedule')?.get('on') : undefined;
  if (trigger) return scheduledOn(trigger);
  throw invalid(`${file.name} has no ${kind} block`);
}

const UNIT_MS = { days: 86_400_000, hours: 3_600_000, minutes: 60_000, seconds: 1000, milliseconds: 1 };
const ISO_DURATION = /^P(?=.)(?:([\d.]+)W)?(?:([\d.]+)D)?(?:T(?=.)(?:([\d.]+)H)?(?:([\d.]+)M)?(?:([\d.]+)S)?)?$/;
const ISO_UNIT_MS = [7 * UNIT_MS.days, UNIT_MS.days, UNIT_MS.hours, UNIT_MS.minutes, UNIT_MS.seconds];

/** Parses a timeout's `after`, in units or as ISO 8601. A named timeout is looked up in `use.timeouts`. */
export function timeoutMsOf(timeout: Block, document?: Block): number {
  const named = timeout.text === undefined ? undefined : document?.get('use')?.get('timeouts')?.get(timeout.text);
  const after = (named ?? timeout).allow('after').require('after').filled();
  const amounts = after.isObject
    ? after
        .allow(...Object.keys(UNIT_MS))
        .parts()
        .map(
          ({ name, value }) => (typeof value === 'number' ? value : Number.NaN) * UNIT_MS[name as keyof typeof UNIT_MS],
        )
    : (ISO_DURATION.exec(after.text ?? '')?.slice(1) ?? []).map(
        (amount = '0', index) => Number(amount) * (ISO_UNIT_MS[index] as number),
      );
  if (amounts.length === 0 || !amounts.every((amount) => amount >= 0))
    throw after.refuse('"after" is not a duration', 'Write it like { minutes: 5 } or PT5M.');
  return parseDuration(amounts.reduce((sum, amount) => sum + amount));
}
