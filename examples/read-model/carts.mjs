// Shopping carts as event-sourced streams, and a read model of what is in each open cart.
//   node carts.mjs && evt stream documents open-carts
import { $, aggregateStream, appendToStream, close, idle, projector } from 'evt-ops';

const openCarts = projector({
  name: 'open-carts',
  category: 'cart',
  canHandle: [$.Cart.itemAdded, $.Cart.checkedOut],
  initialState: () => ({ items: 0, cents: 0 }),
  evolve(cart, { type, data }) {
    if (type === 'Cart.checkedOut') return null;
    return { items: cart.items + data.quantity, cents: cart.cents + data.quantity * data.cents };
  },
});

/** Decides from the cart's own history, and appends only if nobody else has meanwhile. */
async function change(cart, event) {
  for (;;) {
    const { state, version } = await aggregateStream(cart, {
      initialState: () => 'open',
      evolve: (status, { type }) => (type === 'Cart.checkedOut' ? 'closed' : status),
    });
    if (state === 'closed') return console.log(`${cart} is checked out, so ${event.type} is turned down`);
    try {
      return await appendToStream(cart, event, { expectedVersion: version });
    } catch (error) {
      if (error.kind !== 'conflict') throw error;
    }
  }
}

const add = (cart, sku, quantity, cents) => change(cart, { type: $.Cart.itemAdded, data: { sku, quantity, cents } });

await Promise.all([add('cart-1', 'tea', 2, 450), add('cart-1', 'mug', 1, 1200), add('cart-2', 'pot', 1, 3000)]);
await change('cart-2', { type: $.Cart.checkedOut });
await add('cart-2', 'tea', 1, 450);

await idle();
for (const { id, document } of await openCarts.list())
  console.log(`${id}: ${document.items} items, ${document.cents} cents`);
await close();
