import type { Broker } from '../core/broker/broker.js';
import { listTypes } from '../core/reading/types.js';
import { pauseSubscription, resumeSubscription } from '../core/subscriptions/change.js';
import { sleep } from '../core/time/waiting.js';
import { type Client, connect } from '../sdk/index.js';
import { openShop, placeOrder } from './shop.js';

export const OPENING_ORDERS = 60;
const ORDER_GAP_MS = 400;

export interface RunningShop {
  client: Client;
  /** Places a few orders a second, a few of which fail, until the signal aborts. */
  trade(signal: AbortSignal): Promise<void>;
}

/** Starts the shop's workers and places the first orders, of which two in five fail at the payment gateway. */
export async function startShop(url: string, broker: Broker): Promise<RunningShop> {
  const client = connect({ url, log: () => undefined });
  const workers = Object.values(openShop(client));
  await Promise.all(workers.map(({ ready }) => ready));
  // The store is kept between runs, and an earlier run may have left subscriptions paused.
  for (const { name } of workers.filter((worker) => !worker.isActive())) await resumeSubscription(broker, name);
  await pauseSubscription(broker, 'analytics', { reason: 'to show a backlog; resume it at any time' });
  let number = 1000 + ((await listTypes(broker, ['Order.created']))[0]?.count ?? 0);
  await Promise.all(Array.from({ length: OPENING_ORDERS }, (_, index) => placeOrder(client, ++number, index % 5 < 2)));
  return {
    client,
    async trade(signal) {
      while (!signal.aborted) {
        await placeOrder(client, ++number, number % 40 === 0);
        await sleep(ORDER_GAP_MS * Math.random() * 2, signal);
      }
    },
  };
}
