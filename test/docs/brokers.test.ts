import { describe, expect, it, onTestFinished } from 'vitest';
import { openBroker } from '../../src/brokers/open.js';
import { MOTO, URL as SQS_URL, useMoto } from '../brokers/aws/moto.js';
import { startKurrent } from '../brokers/kurrent/server.js';
import { serveCommand } from '../serve/support.js';
import { freshNats, NATS_SERVER, natsClient } from '../support/nats.js';
import { USES_NEWEST } from '../support/programs.js';
import { hasRabbitMq, useRabbitMq } from '../support/rabbitmq.js';
import { REDIS_SERVER, startRedis } from '../support/redis.js';

/** Each verb, and what a broker must declare for it. */
const VERBS = [
  ['`tail`, `wait`', 'reader'],
  ['`types`', 'reader.types'],
  ['`publish`', 'writer'],
  ['`sub list`, `status`', 'subscriptions'],
  ['`sub pause`', 'subscriptions.pause'],
  ['`sub seek`', 'subscriptions.seek'],
  ['`sub create`', 'subscriptions.put'],
  ['`sub run`, `on()`', 'delivery'],
  ['`dlq list`, `replay`', 'deadLetters'],
  ['`dlq replay --verify`', 'verification'],
  ['`dlq purge`', 'deadLetters.remove'],
  ['`dlq import`', 'deadLetters.put'],
  ['`dlq take`', 'takeover'],
  ['`trace`', 'tracking'],
  ['`stream`', 'streams'],
  ['`schedule`, `apply`', 'records'],
  ['`prune`', 'maintenance.prune'],
  ['`backup`', 'maintenance.backup'],
];

const row = (cells: string[]) => `| ${cells.join(' | ')} |`;

describe.skipIf(!(USES_NEWEST && NATS_SERVER && REDIS_SERVER && MOTO && hasRabbitMq(3)))('the table of brokers', () => {
  const freshAws = useMoto();
  const freshRabbit = useRabbitMq(3);

  it('says what each broker declares', async () => {
    const nats = await freshNats();
    await (await natsClient(nats)).manager.streams.add({ name: 'ORDERS', subjects: ['orders.>'] });
    await freshAws();
    const columns = [
      ['[Embedded](embedded.md)', undefined, '`sqlite:FILE`, or none'],
      ['[evt serve](serve.md)', (await serveCommand()).url, '`ws://HOST:7433`'],
      ['[NATS](nats.md)', nats, '`nats://HOST`'],
      ['[NATS stream](nats.md#streams-that-others-made)', `${nats}?stream=ORDERS`, '`nats://HOST?stream=NAME`'],
      ['[Redis](redis.md)', (await startRedis()).url, '`redis://HOST`'],
      ['[RabbitMQ](rabbitmq.md)', (await freshRabbit()).url, '`amqp://HOST/VHOST?exchange=NAME`'],
      ['[SQS](aws.md)', `${SQS_URL}?bus=default`, '`sqs://REGION?bus=NAME`'],
      ['[KurrentDB](kurrentdb.md)', (await startKurrent()).url, '`kurrentdb://HOST`'],
    ];
    const brokers = await Promise.all(columns.map(([, url]) => openBroker({ url })));
    onTestFinished(async () => void (await Promise.all(brokers.map((broker) => broker.close()))));
    const has = (broker, path: string) => path.split('.').reduce((part, key) => part?.[key], broker);
    const page = `# Brokers

Every command takes \`--url\`, \`--context\` or \`EVT_URL\`. Where evt keeps its own subscriptions, it also runs the workers.
On other systems it operates the consumers that are there, and asks before it changes them.

| Broker | URL | Subscriptions are |
|---|---|---|
${columns.map(([name, , url], index) => row([name, url, brokers[index].traits.foreign ? "the system's" : "evt's"])).join('\n')}

\`npm run docs\` makes this table from what each broker declares. Anything else is refused, with the reason and what to do
instead. A broker's own page has the side effects of its verbs, and the resources on which they are refused.

${row(['', ...columns.map(([name]) => /\[(.*)]/.exec(name)[1])])}
|---${'|:-:'.repeat(columns.length)}|
${VERBS.map(([verb, path]) => row([verb, ...brokers.map((broker) => (has(broker, path) ? 'yes' : '–'))])).join('\n')}

The columns are for \`evt serve\` on an embedded store, and for NATS 2.15. Before NATS 2.11, a stream's consumers cannot be paused.
To tail on RabbitMQ, name an exchange; on AWS, an EventBridge bus.
`;
    await expect(page).toMatchFileSnapshot('../../docs/brokers.md');
  });
});
