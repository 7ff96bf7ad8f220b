import { describe, expect, it } from 'vitest';
import { runReplay } from '../../../src/core/dead-letters/move.js';
import { planLetters } from '../../../src/core/dead-letters/plan.js';
import { sleep } from '../../../src/core/time/waiting.js';
import { gate, letters, open, testSignal } from '../../support/broker.js';
import { evt, json, ok, start } from '../../support/cli.js';
import { refusal } from './gateway.js';
import { MOTO, numbered, on, queueArn, stringAttributes, URL, useMoto } from './moto.js';

describe.skipIf(!MOTO)('dead letters of a standard queue', () => {
  const fresh = useMoto();

  it('lists them all, oldest first, hands them back, and never receives from their source', async () => {
    const aws = await fresh();
    await aws.failed('billing', numbered(35));
    await aws.send('billing', ['healthy']);
    aws.requests.length = 0;
    const listed = await json(on('dlq list'));
    expect(listed.map(({ event }) => event.data.n).sort((a, b) => a - b)).toEqual(numbered(35).map((_, i) => i + 1));
    expect(listed.map(({ failedAt }) => failedAt)).toEqual(listed.map(({ failedAt }) => failedAt).sort());
    expect(listed[0]).toMatchObject({ subscription: 'billing', queue: 'billing-dlq', attempts: 1 });
    expect(new Set(aws.sent('ReceiveMessage').map(({ QueueUrl }) => QueueUrl))).toEqual(
      new Set([aws.urlOf('billing-dlq')]),
    );
    expect([await aws.depth('billing-dlq'), await aws.depth('billing')]).toEqual([
      [35, 0],
      [1, 0],
    ]);
    expect(await json(on('sub list'))).toMatchObject([
      { name: 'billing', pending: 1, pendingExact: false, dead: 35, workers: null },
    ]);
  });

  it('counts retention from the first enqueue', async () => {
    const aws = await fresh();
    await aws.queue('billing-dlq', { MessageRetentionPeriod: '600' });
    await aws.failed('billing', ['a']);
    const [letter] = await letters(await open(URL));
    const [{ Attributes }] = await aws.receive('billing-dlq');
    expect(letter.expiresAt).toBe(Number(Attributes.SentTimestamp) + 600_000);
  });

  it('refuses to tail a queue', async () => {
    const aws = await fresh();
    await aws.queue('billing', { dlq: 'billing-dlq' });
    const { code, stderr } = await evt(on('tail --yes', '--url', `${URL}?queue=billing`));
    expect([code, stderr, aws.sent('ReceiveMessage')]).toEqual([2, expect.stringContaining('?bus=NAME'), []]);
  });

  it('refuses to list a dead-letter queue that has a redrive policy, and lists the others with a word on it', async () => {
    const aws = await fresh();
    await aws.queue('retry', { dlq: 'parked' });
    await aws.queue('billing', { dlq: 'retry' });
    await aws.send('retry', ['a']);
    await aws.failed('mailer', ['b']);
    aws.requests.length = 0;
    const refused = await evt(on('dlq list billing --yes'));
    expect([refused.code, refused.stderr]).toEqual([2, expect.stringMatching(/to parked.*dlq take billing/s)]);
    const all = await evt(on('dlq list -o json'));
    expect([all.code, all.records]).toMatchObject([1, [{ subscription: 'mailer' }]]);
    expect(all.stderr).toContain('Left out: retry');
    expect(aws.sent('ReceiveMessage').map(({ QueueUrl }) => QueueUrl)).not.toContain(aws.urlOf('retry'));
  });

  it('replays the body and all ten attributes unchanged, adds none, and deletes with the newest handle', async () => {
    const aws = await fresh();
    const MessageAttributes = {
      ...stringAttributes(Object.fromEntries([...'abcdefgh'].map((name) => [name, `é ${name}`]))),
      big: { DataType: 'Number', StringValue: '9007199254740993' },
      bytes: { DataType: 'Binary.gz', BinaryValue: Uint8Array.from([0, 255]) },
    };
    const MessageBody = '{ "price": 1.10,\r\n "city": "注文" }';
    const MessageSystemAttributes = stringAttributes({ AWSTraceHeader: 'Root=1-5759e988-bd862e3fe1be46a994272793' });
    await aws.failed('billing', [{ MessageBody, MessageAttributes, MessageSystemAttributes }]);
    expect(await json(on('dlq list'))).toMatchObject([{ event: { a: 'é a', big: '9007199254740993', bytes: 'AP8=' } }]);
    await ok(on('dlq replay billing --yes'));
    const [again] = await aws.drain('billing');
    expect([again.Body, again.MessageAttributes]).toEqual([MessageBody, MessageAttributes]);
    expect(await aws.depth('billing-dlq')).toEqual([0, 0]);
    expect(aws.sent('StartMessageMoveTask')).toEqual([]);
  });

  it('splits large messages by size, and keeps the one that is rejected', async () => {
    const aws = await fresh();
    await aws.failed(
      'billing',
      numbered(10).map((body) => body.padEnd(200_000)),
    );
    aws.requests.length = 0;
    aws.intercept = (action, { Entries }) =>
      action === 'SendMessageBatch' && Entries[0].MessageBody.startsWith('{"n":4}')
        ? { body: { Successful: [], Failed: [{ Id: '0', Code: 'InvalidMessageContents', SenderFault: true }] } }
        : undefined;
    const result = await evt(on('dlq replay billing --yes --rate 1000 -o json'));
    expect([result.code, result.records]).toEqual([1, [{ selected: 10, replayed: 9, failed: 1 }]]);
    expect(result.stderr).toContain('InvalidMessageContents');
    expect(aws.sent('SendMessageBatch').map(({ Entries }) => Entries.length)).toEqual(Array(10).fill(1));
    expect([await aws.depth('billing'), (await aws.bodies('billing-dlq')).map((body) => body.trim())]).toEqual([
      [9, 0],
      ['{"n":4}'],
    ]);
  });

  it('deletes nothing when sending is denied, and says what is denied', async () => {
    const aws = await fresh();
    await aws.failed('billing', numbered(2));
    aws.intercept = (action) => (action === 'SendMessageBatch' ? refusal('AccessDenied', 'no', 403) : undefined);
    const { code, stderr } = await evt(on('dlq replay --yes'));
    expect([code, stderr]).toEqual([3, expect.stringContaining('sqs:SendMessageBatch on billing')]);
    expect(await aws.depth('billing-dlq')).toEqual([2, 0]);
  });

  it('loses nothing when it is killed between sending and deleting, and the next run waits for the letters', async () => {
    const aws = await fresh();
    await aws.failed('billing', numbered(12));
    const deleting = gate();
    aws.intercept = (action) => (action === 'DeleteMessageBatch' ? new Promise(deleting.open) : undefined);
    const running = start(on('dlq replay --yes'));
    await deleting.opened;
    await running.stop('SIGKILL');
    aws.intercept = () => undefined;
    expect(await json(on('dlq replay --yes'))).toEqual([{ selected: 12, replayed: 12, failed: 0 }]);
    expect(new Set(await aws.bodies('billing'))).toEqual(new Set(numbered(12)));
    expect(await aws.depth('billing-dlq')).toEqual([0, 0]);
  });

  it('replays what was previewed: not later failures, nor what someone else has removed', async () => {
    const aws = await fresh();
    await aws.failed('billing', numbered(3));
    const broker = await open(URL);
    const plan = await planLetters(broker, { name: 'billing' }, testSignal());
    const held = await aws.receive('billing-dlq');
    await aws.sqs.deleteMessage({ QueueUrl: aws.urlOf('billing-dlq'), ReceiptHandle: held[0].ReceiptHandle });
    await aws.release('billing-dlq', held.slice(1));
    await aws.failed('billing', ['later']);
    expect(await runReplay(broker, plan, {}, testSignal())).toMatchObject({ moved: 2, stale: 1, failed: 0 });
    expect((await aws.bodies('billing')).sort()).toEqual(held.slice(1).map(({ Body }) => Body));
    expect((await letters(broker)).map(({ json }) => JSON.parse(json).data)).toEqual(['later']);
  });

  it('gives whole lists to two looks at once', async () => {
    const aws = await fresh();
    await aws.failed('billing', numbered(25));
    const broker = await open(URL);
    expect((await Promise.all([letters(broker), letters(broker)])).map(({ length }) => length)).toEqual([25, 25]);
  });

  it('says so when another reader hides letters', async () => {
    const aws = await fresh();
    await aws.failed('billing', numbered(2));
    await aws.receive('billing-dlq');
    const { code, stderr } = await evt(on('dlq list billing'));
    expect([code, stderr]).toEqual([
      1,
      expect.stringMatching(/handed out 0 messages of billing-dlq, and counts about 2/),
    ]);
    expect(stderr).not.toContain('No dead letters');
  });

  it('lists every letter when SQS hands out one at a time, slowly', async () => {
    const aws = await fresh();
    await aws.failed('billing', numbered(60));
    let turn = Promise.resolve();
    aws.intercept = async (action, input, pass) => {
      if (action !== 'ReceiveMessage') return undefined;
      turn = turn.then(() => sleep(150));
      await turn;
      return pass({ ...input, MaxNumberOfMessages: 1 });
    };
    expect(await json(on('dlq list'))).toHaveLength(60);
  });

  it('lists, replays and takes every letter while the count lags at 0', async () => {
    const aws = await fresh();
    await aws.failed('billing', numbered(120));
    aws.intercept = async (action, input, pass) => {
      // A short poll samples only some of SQS's servers, so it may find nothing.
      if (action === 'ReceiveMessage' && !input.WaitTimeSeconds) return { body: {} };
      if (action !== 'GetQueueAttributes') return undefined;
      const answer = await pass();
      Object.assign(answer.body.Attributes, {
        ApproximateNumberOfMessages: '0',
        ApproximateNumberOfMessagesNotVisible: '0',
      });
      return answer;
    };
    expect(await json(on('dlq list'))).toHaveLength(120);
    expect(await json(on('dlq replay --yes --limit 110 --rate 1000'))).toEqual([
      { selected: 110, replayed: 110, failed: 0 },
    ]);
    expect(await json(on('dlq take billing --yes'))).toEqual([{ selected: null, taken: 10 }]);
  });

  it('sends to the source queue only the letters that came from it', async () => {
    const aws = await fresh();
    await aws.failed('billing', numbered(1));
    await aws.send('billing-dlq', [
      '{"Type":"Notification","TopicArn":"arn:aws:sns:us-east-1:123456789012:orders","Message":"{}"}',
      '{"requestContext":{"condition":"RetriesExhausted"},"requestPayload":{}}',
      'a raw delivery of SNS',
    ]);
    for (let look = 0; look < 2; look++)
      expect((await json(on('dlq list'))).map(({ subscription, error }) => `${subscription}: ${error}`).sort()).toEqual(
        [
          "billing-dlq: A Lambda function's report of a failed invocation",
          'billing-dlq: A notification that SNS could not deliver',
          'billing-dlq: The message records no error',
          'billing: Not deleted by its consumer within the allowed receives',
        ],
      );
    expect((await ok(on('dlq replay billing --yes'))).stderr).toContain('3 of the letters in billing-dlq do not say');
    expect([await aws.bodies('billing'), await aws.depth('billing-dlq')]).toEqual([numbered(1), [3, 0]]);
  });

  it('sends each letter of a shared queue to its own source', async () => {
    const aws = await fresh();
    await aws.failed('billing', ['for billing'], 'shared');
    await aws.failed('mailer', ['for mailer'], 'shared');
    expect((await json(on('sub list'))).map(({ name, dead }) => [name, dead])).toEqual([
      ['billing', null],
      ['mailer', null],
      ['shared', 2],
    ]);
    await ok(on('dlq replay mailer --yes'));
    expect([await aws.bodies('billing'), await aws.bodies('mailer')]).toEqual([[], ['for mailer']]);
    expect(await json(on('dlq list shared'))).toMatchObject([{ subscription: 'billing' }]);
  });

  it('does not guess the source of a letter in a shared queue, even when a prefix hides the other source', async () => {
    const aws = await fresh();
    aws.namesSources = false;
    await aws.queue('billing', { dlq: 'shared' });
    await aws.failed('mailer', ['whose?'], 'shared');
    const refused = await evt(on('dlq replay --yes', '--url', `${URL}?prefix=bill`));
    expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining('--to')]);
    await ok(on('dlq replay shared --to mailer --yes'));
    expect([await aws.bodies('billing'), await aws.bodies('mailer')]).toEqual([[], ['whose?']]);
  });

  it('takes the only source as the source where letters do not name it', async () => {
    const aws = await fresh();
    aws.namesSources = false;
    await aws.failed('billing', ['a']);
    await ok(on('dlq replay --yes'));
    expect(await aws.bodies('billing')).toEqual(['a']);
  });

  it('sends an edit in the form of the original', async () => {
    const aws = await fresh();
    const MessageAttributes = stringAttributes({ Tenant_Id: '7', type: 'order' });
    await aws.failed('billing', [{ MessageBody: '{"id":9007199254740993,"p":1.10,"ok":false}', MessageAttributes }]);
    await ok(on('dlq replay --yes --set data.ok=true'));
    expect(await aws.drain('billing')).toMatchObject([
      { Body: '{"id":9007199254740993,"p":1.10,"ok":true}', MessageAttributes },
    ]);
  });

  it('lists in read-only mode, and shows a dead-letter queue that is gone', async () => {
    const aws = await fresh();
    await aws.failed('billing', ['a']);
    await aws.queue('mailer', { dlq: 'gone' });
    await aws.sqs.deleteQueue({ QueueUrl: aws.urlOf('gone') });
    expect(await json(on('dlq list --read-only'))).toMatchObject([{ event: { source: queueArn('billing') } }]);
    expect(await json(on('sub show mailer'))).toMatchObject([
      { dead: null, details: { 'Dead-letter queue': 'gone (does not exist)' } },
    ]);
  });
});

describe.skipIf(!MOTO)('dead letters of a FIFO queue', () => {
  const fresh = useMoto();
  const inGroups = (count: number, groups = 1) =>
    numbered(count).map((MessageBody, index) => ({
      MessageBody,
      MessageGroupId: `group-${index % groups}`,
      MessageDeduplicationId: `original-${index}`,
    }));

  it('refuses to list them, takes every one, and replays them in order with new deduplication ids', async () => {
    const aws = await fresh();
    await aws.failed('orders.fifo', inGroups(25));
    aws.requests.length = 0;
    const refused = await evt(on('dlq list orders.fifo --yes'));
    expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining('dlq take orders.fifo')]);
    expect(aws.sent('ReceiveMessage')).toEqual([]);
    expect(await json(on('dlq take orders.fifo --yes'))).toEqual([{ selected: 25, taken: 25 }]);
    expect(await aws.depth('orders-dlq.fifo')).toEqual([0, 0]);
    expect(await json(on('dlq replay orders.fifo --yes --rate 1000'))).toMatchObject([{ replayed: 25 }]);
    const again = await aws.drain('orders.fifo');
    expect(again.map(({ Body, Attributes }) => [Body, Attributes.MessageGroupId])).toEqual(
      numbered(25).map((body) => [body, 'group-0']),
    );
    expect(await json(on('dlq list'))).toEqual([]);
  });

  it('does not claim that a publish had no duplicates, since SQS drops them silently', async () => {
    const aws = await fresh();
    await aws.failed('orders.fifo', inGroups(1));
    const publish = () => json(on('publish Order.created --id one --data {} --to orders.fifo'));
    expect([await publish(), await publish()]).toMatchObject([[{ duplicates: null }], [{ duplicates: null }]]);
  });

  it('does not take a misspelt name for an empty queue', async () => {
    const aws = await fresh();
    await aws.failed('orders.fifo', inGroups(1));
    const { code, stderr } = await evt(on('dlq take orders --yes'));
    expect([code, stderr]).toEqual([2, expect.stringContaining('orders.fifo')]);
  });

  it('is not swallowed as a duplicate when it fails and is replayed again', async () => {
    const aws = await fresh();
    await aws.failed('orders.fifo', inGroups(1));
    for (const round of [1, 2]) {
      if (round > 1) await aws.fail('orders.fifo');
      await ok(on('dlq take --yes'));
      // The replay needs no URL, because the embedded store records the origin of each taken letter.
      await ok('dlq replay --yes');
    }
    expect(await aws.bodies('orders.fifo')).toEqual(numbered(1));
  });

  it('loses nothing, and repeats nothing, when a take is killed between storing and deleting', async () => {
    const aws = await fresh();
    await aws.failed('orders.fifo', inGroups(25, 2));
    aws.requests.length = 0;
    const deleting = gate();
    aws.intercept = (action) =>
      action === 'DeleteMessageBatch' && aws.sent(action).length === 2 ? new Promise(deleting.open) : undefined;
    const running = start(on('dlq take --yes'));
    await deleting.opened;
    await running.stop('SIGKILL');
    await ok(on('dlq take --yes'));
    expect((await json(on('dlq list'))).map(({ event }) => JSON.stringify(event.data)).sort()).toEqual(
      numbered(25).sort(),
    );
    expect(await aws.depth('orders-dlq.fifo')).toEqual([0, 0]);
  });

  it('never sends taken letters to another account', async () => {
    const aws = await fresh();
    await aws.failed('orders.fifo', inGroups(1));
    await ok(on('dlq take --yes'));
    aws.intercept = (action, { MaxResults }) =>
      action === 'ListQueues' && MaxResults === 1 ? { body: { QueueUrls: [`${aws.url}/999999999999/q`] } } : undefined;
    const { code, stderr } = await evt('dlq replay --yes');
    expect([code, stderr]).toEqual([3, expect.stringContaining('999999999999')]);
    expect(await json(on('dlq replay --yes'))).toMatchObject([{ selected: 0 }]);
    expect(await json('dlq list')).toHaveLength(1);
  });
});
