import { RawJson } from '../../core/json/values.js';
import type { ScheduleInfo } from '../../core/schedules/list.js';
import { shortList } from '../../core/short-list.js';
import { isoTimeOrNull } from '../../core/time/instants.js';

export function scheduleRecord({ catchUp, data, nextAt, lastAt, ...rest }: ScheduleInfo): object {
  return {
    ...rest,
    catchUp: catchUp ?? false,
    data: data === undefined ? undefined : new RawJson(data),
    nextAt: isoTimeOrNull(nextAt),
    lastAt: isoTimeOrNull(lastAt),
  };
}

export function formatTick(time: number, timeZone: string): string {
  const text = new Date(time).toLocaleString('sv', { timeZone });
  return text.replace(/:00$/, '');
}

export function idleWarning(idle: ScheduleInfo[]): string {
  const namesOf = (some: ScheduleInfo[]) => shortList(some.map(({ name }) => name));
  const coded = idle.filter(({ origin }) => origin === 'code');
  const plain = idle.filter(({ origin }) => origin !== 'code');
  return [
    plain.length > 0 && `Nothing is running to fire ${namesOf(plain)}. Start any worker, or evt serve.`,
    coded.length > 0 &&
      `Nothing is running to fire ${namesOf(coded)}. Start the program that calls every(), or resume it.`,
  ]
    .filter(Boolean)
    .join('\n');
}
