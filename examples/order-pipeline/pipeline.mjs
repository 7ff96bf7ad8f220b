// Three services, each a durable subscription, take an order from payment to an email.
// Run it with: node pipeline.mjs
import { $, close, configure, idle, on, PermanentError, send } from 'evt-ops';

configure({ service: 'shop' });

on(
  $.Order.created,
  async (order, { attempt }) => {
    if (order.total <= 0) throw new PermanentError(`${order.id} has no total`);
    if (order.slowBank && attempt === 1) throw new Error('The bank did not answer');
    // Delivery is at least once. With an id made from the order, a second delivery sends a duplicate, which is dropped.
    await send($.Payment.succeeded, { orderId: order.id, amount: order.total }, { id: `payment-${order.id}` });
  },
  { name: 'billing', retry: { maxAttempts: 5, initialDelay: '50ms' } },
);

on($.Payment.succeeded, ({ orderId }) => send($.Order.shipped, { orderId }, { id: `shipment-${orderId}` }), {
  name: 'shipping',
});

// Each event on the way has inherited the order's correlation id.
on($.Order.shipped, ({ orderId }, { event }) => console.log(`Emailed about ${orderId} (${event.correlationid})`), {
  name: 'mailer',
});

const orders = [
  { id: 'order-1', total: 42 },
  { id: 'order-2', total: 15, slowBank: true },
  { id: 'order-3', total: 0 },
];
await Promise.all(orders.map((order) => send($.Order.created, order, { correlationId: `checkout-${order.id}` })));
await idle();
await close();
