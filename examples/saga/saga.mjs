// A trip is booked in steps. When one fails, the steps before it are undone, last first.
// Run it with: node saga.mjs
import { $, close, idle, on, PermanentError, request, send } from 'evt-ops';

const STEPS = ['Flight', 'Hotel', 'Car'];

for (const step of STEPS) {
  const name = step.toLowerCase();
  on(
    [$[step].book, $[step].cancel],
    (trip, { event }) => {
      if (event.type.endsWith('.cancel')) return `${name} cancelled`;
      if (trip.soldOut === name) throw new PermanentError(`No ${name} is left`);
      return `${name} booked`;
    },
    // A refusal is an answer that the saga acts on, and nothing for an operator to replay.
    { name, dlq: 'off' },
  );
}

on(
  $.Trip.requested,
  async (trip) => {
    // The ids make each step happen once, even if the saga is delivered again after a crash.
    const ask = (step, verb) => request($[step][verb], trip, { id: `${trip.id}-${step}-${verb}` });
    const booked = [];
    try {
      for (const step of STEPS) {
        console.log(`${trip.id}: ${await ask(step, 'book')}`);
        booked.unshift(step);
      }
      await send($.Trip.confirmed, trip, { id: `${trip.id}-end` });
    } catch (error) {
      // After a timeout the step may still happen, so the saga is retried rather than undone.
      if (error.kind !== 'failed') throw error;
      for (const step of booked) console.log(`${trip.id}: ${await ask(step, 'cancel')}`);
      await send($.Trip.abandoned, trip, { id: `${trip.id}-end` });
    }
  },
  { name: 'trip-saga', timeout: '2m' },
);

on([$.Trip.confirmed, $.Trip.abandoned], (trip, { event }) => console.log(`${trip.id}: ${event.type}`));

for (const trip of [{ id: 'trip-1' }, { id: 'trip-2', soldOut: 'car' }]) {
  await send($.Trip.requested, trip);
  await idle();
}
await close();
