import { describe } from 'vitest';
import { foreignContract } from '../../contract/foreign.js';
import { MOTO, queueArn, URL, useMoto } from './moto.js';

describe.skipIf(!MOTO)('queues behind a bus', () => {
  const fresh = useMoto();

  describe.each(['', '.fifo'])('billing%s', (suffix) => {
    foreignContract(async () => {
      const aws = await fresh();
      const type = 'Order.created';
      const [failing, healthy] = [`billing${suffix}`, `mailer${suffix}`];
      for (const name of [failing, healthy]) {
        await aws.queue(name, { dlq: `dead-${name}`, ...(suffix && { ContentBasedDeduplication: 'true' }) });
        await aws.rule(name, [type], {
          Arn: queueArn(name),
          ...(suffix && { SqsParameters: { MessageGroupId: 'g' } }),
        });
      }
      return {
        ...{ url: `${URL}?bus=shop`, failing, healthy, type },
        lacks: ['binary', 'headers'],
        async fill(messages) {
          const entry = { EventBusName: 'shop', Source: 'shop', DetailType: type };
          const entries = messages.map(({ body }) => ({ ...entry, Detail: body.toString() }));
          while (entries.length > 0) await aws.events.putEvents({ Entries: entries.splice(0, 10) });
        },
        async fail() {
          await aws.fail(failing);
          await aws.drain(healthy);
        },
        received: async (name) =>
          (await aws.bodies(name)).map((body) => ({
            body: Buffer.from(/"detail": ?(\{.*?\})/.exec(body)[1]),
            headers: {},
          })),
      };
    });
  });
});
