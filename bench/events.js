import { closeSync, openSync, writeSync } from 'node:fs';

const TYPES = `Order.created Order.created Order.validated Order.shipped Order.item.added Payment.requested
  Payment.succeeded Payment.card.expiring User.loggedIn User.email.verified Product.inventory.updated Invoice.created
  Email.send Analytics.pageView Analytics.pageView Analytics.conversion`.split(/\s+/);
const CITIES = ['Bergen', 'Medellín', 'Łódź', '大阪', 'Accra', 'Denver', 'Nantes', 'Kochi'];

/** Writes shop events of about 380 bytes, plus `pad`, as JSON Lines. One in a thousand is a `Payment.failed`. */
export function writeEvents(path, { count, seed, pad }) {
  let state = (seed * 2654435761) | 1;
  const below = (limit) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) % limit;
  };
  const hex = () =>
    below(2 ** 32)
      .toString(16)
      .padStart(8, '0');
  const line = (index) => {
    const type = below(1000) === 0 ? 'Payment.failed' : TYPES[below(TYPES.length)];
    const order = `order-${Math.floor(index / 8) + below(50)}`;
    const items = Array.from({ length: 1 + below(2) }, () => ({ sku: `sku-${below(900)}`, quantity: 1 + below(5) }));
    const data = {
      customerId: `c-${below(20_000)}`,
      total: below(100_000) / 100,
      status: ['pending', 'paid', 'shipped'][below(3)],
      city: CITIES[below(CITIES.length)],
      items,
      note: pad > 0 ? 'n'.repeat(pad) : undefined,
    };
    const id = `${hex()}-${hex()}-${hex()}-${index.toString(16).padStart(9, '0')}`;
    const source = `/shop/${type.split('.')[0].toLowerCase()}`;
    const time = new Date(1.8e12 + index * 10).toISOString();
    const event = {
      specversion: '1.0',
      id,
      source,
      type,
      subject: order,
      time,
      datacontenttype: 'application/json',
      correlationid: order,
      data,
    };
    return `${JSON.stringify(event)}\n`;
  };
  const file = openSync(path, 'w');
  for (let index = 0; index < count; ) {
    let chunk = '';
    while (index < count && chunk.length < 1e6) chunk += line(index++);
    writeSync(file, chunk);
  }
  closeSync(file);
}
