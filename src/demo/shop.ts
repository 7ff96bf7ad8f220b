// A small shop, written against the SDK as any application would be.
import { sleep } from '../core/time/waiting.js';
import { $, type Client, PermanentError, type Subscription } from '../sdk/index.js';

interface Order {
  orderId: string;
  email: string;
  city: string;
  total: number;
  items: { sku: string; quantity: number }[];
  card: { last4: string; token: string };
}

const CITIES = ['Lyon', 'Oslo', 'Kraków', 'São Paulo', 'Nairobi', '東京', 'Austin', 'Pune'];
const RETRY = { maxAttempts: 3, initialDelay: 150 };

const below = (limit: number) => Math.floor(Math.random() * limit);
const numberOf = ({ orderId }: Pick<Order, 'orderId'>) => Number(orderId.replace('order-', ''));

/** Starts the shop's subscriptions. Orders that fail on a gateway outage or a missing mailbox succeed when replayed. */
export function openShop({ on, send }: Client): Record<'billing' | 'shipping' | 'mailer' | 'analytics', Subscription> {
  const billing = on<Order>(
    $.Order.created,
    async (order, { replay }) => {
      await sleep(10 + below(30));
      const { orderId, email, total } = order;
      if (order.card.last4 === '0119' && !replay)
        throw new Error(`Timeout after ${5000 + below(9)}ms at the gateway for ${orderId}`);
      await send(
        $.Payment.succeeded,
        { orderId, email, amount: total },
        { id: `payment-${orderId}`, source: '/shop/billing', subject: orderId },
      );
    },
    { name: 'billing', retry: RETRY },
  );
  const shipping = on<Order>(
    $.Payment.succeeded,
    async ({ orderId, email }) => {
      await sleep(20 + below(60));
      await send(
        $.Order.shipped,
        { orderId, email, parcel: `P${100_000 + below(900_000)}` },
        { source: '/shop/shipping', subject: orderId },
      );
    },
    { name: 'shipping', retry: RETRY },
  );
  const mailer = on<Order>(
    $.Order.shipped,
    async (order, { replay }) => {
      await sleep(5 + below(20));
      if (numberOf(order) % 31 === 7 && !replay) throw new PermanentError(`SMTP 550 no mailbox ${order.email}`);
      await send(
        $.Email.sent,
        { to: order.email, template: 'shipped' },
        { source: '/shop/mailer', subject: order.orderId },
      );
    },
    { name: 'mailer', retry: RETRY },
  );
  const analytics = on('*', () => sleep(5), { name: 'analytics', pendingWarning: 1000, pendingCritical: 20_000 });
  return { billing, shipping, mailer, analytics };
}

/** `outage` says whether the payment gateway will fail this order. */
export async function placeOrder({ send }: Client, number: number, outage: boolean): Promise<void> {
  const orderId = `order-${number}`;
  const order: Order = {
    orderId,
    total: (500 + below(39_500)) / 100,
    city: CITIES[below(CITIES.length)] as string,
    email: `customer${below(9000)}@example.com`,
    items: Array.from({ length: 1 + below(3) }, () => ({ sku: `sku-${100 + below(900)}`, quantity: 1 + below(3) })),
    card: { last4: outage ? '0119' : '4242', token: `tok_${below(1e9).toString(36)}` },
  };
  await send($.Order.created, order, { source: '/shop/web', subject: orderId, correlationId: orderId });
}
