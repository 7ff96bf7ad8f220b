import type { DeadLetters, Letter } from '../../../core/broker/dead-letters.js';
import { EvtError } from '../../../core/errors.js';
import { GETS_AT_ONCE } from '../wire/stream.js';
import type { Capture, Report } from './capture.js';
import { eventOf } from './events.js';
import { replayLetters } from './replay.js';

const ID = /^dl-(\d{1,15})$/;

export function notCaptured({ source }: Capture): { why: string; hint: string } {
  return {
    why: `The dead letters of ${source.name} are not captured: JetStream keeps no record of what a consumer gives up on`,
    hint: 'Start capturing them with evt dlq setup, or add &dlq=STREAM to the URL if a stream already has them.',
  };
}

export function foreignDeadLetters(capture: Capture): DeadLetters {
  const letterOf = ({
    seq,
    failedAt,
    consumer,
    attempts,
    reason,
    hasErrorText,
    original,
    message,
    subject,
  }: Report): Letter => {
    const where = message ? ` on ${subject ?? message.subject}` : ' (payload gone)';
    const error = hasErrorText ? reason : reason + where;
    return {
      id: `dl-${seq}`,
      ref: String(seq),
      subscription: consumer,
      state: 'dead',
      error,
      attempts,
      failedAt,
      position: original?.toString(),
      json: message && eventOf(message, capture.source.name, subject).json,
      rounds: [{ subscription: consumer, failures: [{ at: failedAt, error }] }],
    };
  };
  return {
    async *scan({ name }, _limit, signal) {
      const info = await capture.info();
      if (!info) throw new EvtError('unsupported', notCaptured(capture).why, notCaptured(capture));
      for await (const all of capture.reports(info)) {
        const reports = all.filter(
          ({ consumer }) => name === undefined || consumer === name || name === capture.kept.name,
        );
        while (reports.length > 0 && !signal.aborted) {
          const page = reports.splice(0, GETS_AT_ONCE);
          await capture.complete(page);
          yield page.map(letterOf);
        }
        if (signal.aborted) return;
      }
    },
    async get(id) {
      const seq = ID.exec(id)?.[1];
      if (seq === undefined || !(await capture.info())) return undefined;
      const [report] = await capture.fetch([Number(seq)], (await capture.source.info()).config);
      return report && letterOf(report);
    },
    replay: (replay) => replayLetters(capture, replay),
    async remove(refs) {
      const deleted = await capture.kept.delete(refs.map(Number));
      return { stale: refs.filter((_, index) => !deleted[index]), failed: [] };
    },
  };
}
