import { listSchedules, type ScheduleInfo } from '../../core/schedules/list.js';
import { formatDuration } from '../../core/time/durations.js';
import { formatAge } from '../../views/format.js';
import type { Context } from '../runtime/context.js';
import { printList } from '../runtime/listing.js';
import type { Verb } from '../runtime/verb.js';
import { formatTick, idleWarning, scheduleRecord } from './record.js';

export function defineList(schedule: Verb): void {
  schedule
    .verb('list', 'list schedules with their next tick')
    .alias('ls')
    .examples('evt schedule list', 'evt schedule list -o json')
    .run(run);
}

function formatDue({ nextAt }: ScheduleInfo): string {
  if (nextAt === null) return '-';
  const leftMs = nextAt - Date.now();
  return leftMs < -1000 ? `${formatAge(nextAt)} late` : `in ${formatDuration(Math.ceil(leftMs / 1000) * 1000, 2)}`;
}

async function run(context: Context): Promise<void> {
  const { io } = context;
  const schedules = await listSchedules(await context.broker());
  await printList<ScheduleInfo>(io, schedules, {
    columns: [
      { title: 'NAME', text: ({ name }) => name, paint: () => io.style.bold },
      { title: 'SCHEDULE', text: ({ schedule }) => schedule, minWidth: 12 },
      { title: 'PUBLISHES', text: ({ type, origin }) => (origin === 'code' ? '(a handler)' : type), minWidth: 12 },
      {
        title: 'NEXT',
        text: ({ nextAt, timeZone }) => (nextAt === null ? 'never' : `${formatTick(nextAt, timeZone)} ${timeZone}`),
      },
      { title: 'DUE', text: formatDue, paint: ({ running }) => (running ? undefined : io.style.yellow), right: true },
      {
        title: 'LAST',
        optional: true,
        text: ({ lastAt }) => (lastAt === null ? '-' : `${formatAge(lastAt)} ago`),
        right: true,
      },
    ],
    record: scheduleRecord,
    empty: `No schedules yet. Add one: ${context.suggest('schedule', 'add', 'report', 'every day at 09:00', 'Report.due')}`,
  });
  const idle = schedules.filter(({ running, nextAt }) => !running && nextAt !== null);
  if (idle.length > 0) io.printNote(idleWarning(idle), 'yellow');
}
