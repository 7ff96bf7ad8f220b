// An application: streams.js fill STREAMS EACH | append COUNT | read STREAMS READS | project
// The program prints a count, which the scenario checks, and the seconds that the work took.
import { appendToStream, close, idle, projector, readStream } from '../../dist/sdk.js';

const IN_FLIGHT = 1000;
const added = (n) => ({
  type: 'Cart.itemAdded',
  data: { sku: `sku-${n % 900}`, quantity: 1, cents: 100 + (n % 5000) },
});

const WORK = {
  /** Appends one event to each stream in turn, so that a stream's events lie far apart in the log. */
  async fill(streams, each) {
    const window = new Array(Math.min(IN_FLIGHT, streams));
    for (let n = 0; n < streams * each; n++) {
      await window[n % window.length];
      const expectedVersion = n < streams ? 'none' : Math.floor(n / streams) - 1;
      window[n % window.length] = appendToStream(`cart-${n % streams}`, added(n), { expectedVersion });
    }
    await Promise.all(window);
    return streams * each;
  },
  async append(count) {
    let version = 'none';
    for (let n = 0; n < count; n++)
      ({ version } = await appendToStream('cart-1', added(n), { expectedVersion: version }));
    return version + 1;
  },
  async read(streams, reads) {
    let events = 0;
    for (let n = 0; n < reads; n++) events += (await readStream(`cart-${(n * 7919) % streams}`)).events.length;
    return events;
  },
  async project() {
    let applied = 0;
    projector({
      name: 'carts',
      category: 'cart',
      startFrom: 'beginning',
      initialState: () => ({ items: 0, cents: 0 }),
      evolve({ items, cents }, { data }) {
        applied++;
        return { items: items + data.quantity, cents: cents + data.cents };
      },
    });
    await idle({ timeout: '10m' });
    return applied;
  },
};

const [verb, ...numbers] = process.argv.slice(2);
await readStream('warm');
const started = performance.now();
const count = await WORK[verb](...numbers.map(Number));
console.log(count, (performance.now() - started) / 1000);
await close();
