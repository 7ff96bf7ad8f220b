import { describe, expect, it } from 'vitest';
import { sleep } from '../../../src/core/time/waiting.js';
import { letters, open } from '../../support/broker.js';
import { evt, json, ok, start } from '../../support/cli.js';
import { writeInHome } from '../../support/files.js';
import { inTerminal } from '../../support/terminal.js';
import { functionArn, refusal } from './gateway.js';
import { MOTO, on, queueArn, stringAttributes, URL, useMoto } from './moto.js';

const BUS = `${URL}?bus=shop`;
const onBus = (text: string, ...more: string[]) => on(text, ...more, '--url', BUS);
const envelope = (n: number) =>
  `{"version":"0","id":"e-${n}","detail-type":"Order.created","source":"shop","account":"123456789012",` +
  `"time":"2027-01-01T10:00:00Z","region":"us-east-1","resources":[],"detail":{"n":${n},"big":9007199254740993}}`;

const fromLambda = (n: number) => ({
  MessageBody: envelope(n),
  MessageAttributes: {
    ...stringAttributes({ RequestID: `r-${n}`, ErrorMessage: 'Task timed out after 3.00 seconds' }),
    ErrorCode: { DataType: 'Number', StringValue: '200' },
  },
});
const fromRule = (n: number, RULE_ARN: string, TARGET_ARN: string) => ({
  MessageBody: envelope(n),
  MessageAttributes: stringAttributes({
    RULE_ARN,
    TARGET_ARN,
    ERROR_CODE: 'NO_PERMISSIONS',
    ERROR_MESSAGE: 'Not authorized',
    RETRY_ATTEMPTS: '2',
  }),
});

describe.skipIf(!MOTO)('EventBridge and Lambda', () => {
  const fresh = useMoto();

  /** Sets up a subscription as Eventual does: a function, a rule, and one queue for the failures of both. */
  async function subscription(aws, name: string, { dlq = `${name}-dlq`, ...target } = {}) {
    await aws.queue(dlq);
    aws.functions[name] = queueArn(dlq);
    return aws.rule(name, ['Order.created'], {
      Arn: functionArn(name),
      DeadLetterConfig: { Arn: queueArn(dlq) },
      ...target,
    });
  }
  const invoked = (aws) => aws.sent('Invoke').map(({ FunctionName, Payload }) => [FunctionName, Payload]);

  describe("a function's dead letters", () => {
    it('invokes once, and calls the outcome unknown, when the connection drops after the request', async () => {
      const aws = await fresh();
      await subscription(aws, 'billing');
      await aws.send('billing-dlq', [fromLambda(1)]);
      aws.onInvoke = () => Promise.reject(new Error('the connection drops'));
      const { code, records } = await evt(onBus('dlq replay --yes -o json'));
      expect([code, records, invoked(aws).length]).toEqual([
        1,
        [{ selected: 1, replayed: 0, failed: 0, unknown: 1 }],
        1,
      ]);
      expect(await aws.depth('billing-dlq')).toEqual([1, 0]);
    });

    it('queues the invocation for an on-success destination, or refuses where a second failure would be lost', async () => {
      const aws = await fresh();
      const rule = await subscription(aws, 'billing');
      aws.destinations.billing = { OnSuccess: { Destination: queueArn('receipts') } };
      await aws.send('billing-dlq', [fromRule(1, rule, functionArn('billing'))]);
      aws.functions.billing = undefined;
      expect(await evt(onBus('dlq replay --yes'))).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('on-success destination'),
      });
      aws.functions.billing = queueArn('billing-dlq');
      await ok(onBus('dlq replay --yes'));
      expect(aws.sent('Invoke')).toMatchObject([{ InvocationType: 'Event' }]);
    });

    it('shows both kinds of record 25 times, and replays them to that function alone', async () => {
      const aws = await fresh();
      const rule = await subscription(aws, 'billing');
      await subscription(aws, 'mailer');
      await aws.send('billing-dlq', [fromLambda(1), fromRule(2, rule, functionArn('billing'))]);
      expect(await json(onBus('sub list'))).toMatchObject([
        { name: 'billing', patterns: ['Order.created'], pending: null, dead: 2 },
        { name: 'mailer', dead: 0 },
      ]);
      const broker = await open(BUS);
      for (let look = 0; look < 24; look++) expect(await letters(broker, { name: 'billing' })).toHaveLength(2);
      const listed = await ok(onBus('dlq list -o json'));
      const event = { type: 'Order.created', source: 'shop', time: '2027-01-01T10:00:00Z' };
      expect(listed.records).toMatchObject([
        { subscription: 'billing', error: 'Task timed out after 3.00 seconds', event: { ...event, id: 'e-1' } },
        { subscription: 'billing', error: 'NO_PERMISSIONS: Not authorized', attempts: 3, event },
      ]);
      expect(listed.stdout).toContain('"data":{"n":1,"big":9007199254740993}');
      await ok(onBus('dlq replay billing --yes'));
      expect(invoked(aws).sort()).toEqual([1, 2].map((n) => [functionArn('billing'), envelope(n)]));
      expect(aws.sent('Invoke')[0].InvocationType).toBe('RequestResponse');
      expect([aws.sent('PutEvents'), await aws.depth('billing-dlq')]).toEqual([[], [0, 0]]);
    });

    it('keeps a letter whose function fails again, although the invocation is answered with 200', async () => {
      const aws = await fresh();
      await subscription(aws, 'billing');
      await aws.send('billing-dlq', [fromLambda(1), fromLambda(2)]);
      aws.onInvoke = (_, payload) => (payload.includes('e-2') ? 'card declined' : undefined);
      const { code, stderr, records } = await evt(onBus('dlq replay --yes -o json'));
      expect([code, records]).toEqual([1, [{ selected: 2, replayed: 1, failed: 1 }]]);
      expect(stderr).toContain('billing failed again: Error: card declined');
      expect(await aws.bodies('billing-dlq')).toEqual([envelope(2)]);
    });

    it('keeps a letter hidden while its function runs', async () => {
      const aws = await fresh();
      await subscription(aws, 'billing');
      await aws.send('billing-dlq', [fromLambda(1)]);
      aws.onInvoke = async () => {
        const renewals = () =>
          aws.sent('ChangeMessageVisibilityBatch').filter(({ Entries }) => Entries[0].VisibilityTimeout > 0);
        const before = renewals().length;
        while (renewals().length === before) await sleep(50);
      };
      await ok(onBus('dlq replay --yes'));
      expect(await aws.depth('billing-dlq')).toEqual([0, 0]);
    });

    it('calls the alias that the rule calls, with an edit inside the envelope', async () => {
      const aws = await fresh();
      await subscription(aws, 'billing', { Arn: `${functionArn('billing')}:live` });
      await aws.send('billing-dlq', [fromLambda(1)]);
      await ok(onBus('dlq replay --yes --set data.n=5'));
      const [[name, payload]] = invoked(aws);
      expect([name, payload.replace(/"id":"[^"]*"/, '"id":"e-5"')]).toEqual([
        `${functionArn('billing')}:live`,
        envelope(5),
      ]);
      expect(payload).not.toContain('"e-1"');
    });

    it('does not guess between two functions, believe an unwired target, or skip a transformer', async () => {
      const aws = await fresh();
      const rule = await subscription(aws, 'billing', { dlq: 'shared', InputPath: '$.detail' });
      await subscription(aws, 'mailer', { dlq: 'shared' });
      aws.functions.unrelated = undefined;
      await aws.send('shared', [
        fromLambda(1),
        fromRule(2, rule, functionArn('unrelated')),
        fromRule(3, rule, functionArn('billing')),
      ]);
      expect((await json(onBus('dlq list'))).map((letter) => letter.subscription)).toEqual([
        'shared',
        'shared',
        'billing',
      ]);
      expect((await ok(onBus('dlq list mailer'))).stderr).toContain('evt dlq list shared');
      expect((await evt(onBus('dlq replay --yes'))).code).toBe(2);
      const reshaped = await evt(onBus('dlq replay billing --yes'));
      expect([reshaped.code, reshaped.stderr, invoked(aws)]).toEqual([1, expect.stringContaining('reshapes'), []]);
      await ok(onBus('dlq replay --yes --id e-1 --to mailer'));
      expect(invoked(aws)).toEqual([[functionArn('mailer'), envelope(1)]]);
    });

    it('replays what a rule could not deliver to a queue, without the record of the failure', async () => {
      const aws = await fresh();
      for (const name of ['billing.fifo', 'undelivered']) await aws.queue(name);
      const target = { Arn: queueArn('billing.fifo'), SqsParameters: { MessageGroupId: 'orders' } };
      const rule = await aws.rule('billing', ['Order.created'], {
        ...target,
        DeadLetterConfig: { Arn: queueArn('undelivered') },
      });
      await aws.send('undelivered', [fromRule(1, rule, target.Arn)]);
      await ok(on('dlq replay --yes'));
      const [again] = await aws.drain('billing.fifo');
      expect([again.Body, again.Attributes.MessageGroupId, again.MessageAttributes ?? {}]).toEqual([
        envelope(1),
        'orders',
        {},
      ]);
    });

    it('tells a function from a queue of the same name', async () => {
      const aws = await fresh();
      await subscription(aws, 'billing');
      await aws.queue('billing');
      expect((await json(on('sub list'))).map(({ name }) => name)).toEqual(['billing', 'lambda:billing']);
    });

    it('does not pass over functions that it may not list, unless told to', async () => {
      const aws = await fresh();
      await aws.failed('billing', ['a']);
      aws.intercept = (action) =>
        action === 'ListFunctions' ? refusal('AccessDeniedException', 'no', 403) : undefined;
      const { code, stderr } = await evt(on('dlq list'));
      expect([code, stderr]).toEqual([3, expect.stringMatching(/lambda:ListFunctions.*only=sqs/s)]);
      expect(await json(on('dlq list', '--url', `${URL}?only=sqs`))).toHaveLength(1);
    });
  });

  describe('tailing a bus', () => {
    async function withBus() {
      const aws = await fresh();
      await aws.events.createEventBus({ Name: 'shop' });
      const leftovers = async () => [
        ...((await aws.sqs.listQueues({})).QueueUrls ?? []),
        ...(await aws.events.listRules({ EventBusName: 'shop' })).Rules,
      ];
      const put = (DetailType: string, Detail = '{"n":1}') =>
        aws.events.putEvents({ Entries: [{ EventBusName: 'shop', Source: 'shop', DetailType, Detail }] });
      return Object.assign(aws, { leftovers, put });
    }

    it('creates nothing without a yes, in read-only mode, or for history', async () => {
      const aws = await withBus();
      const codes = [];
      for (const words of ['tail', 'tail --yes --read-only', 'tail --yes --no-follow', 'tail --yes --last 5'])
        codes.push((await evt(onBus(words))).code);
      codes.push((await evt(on('tail --yes', '--url', `${URL}?bus=shpo`))).code);
      expect([codes, aws.sent('CreateQueue')]).toEqual([[2, 3, 2, 2, 2], []]);
    });

    it('asks the bus only for its patterns, lets only its rule send, and cleans up on Ctrl-C', async () => {
      const aws = await withBus();
      const tail = start(onBus('tail --yes Order.*'));
      await tail.said('Tailing');
      for (const type of ['User.created', 'Orders.x', 'Order.paid']) await aws.put(type);
      await expect.poll(() => tail.records).toMatchObject([{ type: 'Order.paid', source: 'shop', data: { n: 1 } }]);
      const [{ Name, EventPattern }] = aws.sent('PutRule');
      expect(EventPattern).toBe('{"detail-type":[{"prefix":"Order"}]}');
      expect(JSON.parse(aws.sent('SetQueueAttributes')[0].Attributes.Policy).Statement).toMatchObject([
        { Condition: { ArnEquals: { 'aws:SourceArn': expect.stringContaining(Name) } } },
      ]);
      expect(await json(onBus('sub list'))).toEqual([]);
      expect([await tail.stop('SIGINT'), await aws.leftovers()]).toEqual([0, []]);
    });

    it('sweeps up after a tail that was killed or has gone silent, and spares a running one', async () => {
      const aws = await withBus();
      const [running, killed] = [start(onBus('tail --yes')), start(onBus('tail --yes'))];
      for (const tail of [running, killed]) await tail.said('Tailing');
      await killed.stop('SIGKILL');
      const elsewhere = (seen: number) => ({ 'evt-bus': 'shop', 'evt-seen': new Date(seen).toISOString() });
      await aws.sqs.createQueue({ QueueName: 'evt-tail-silent', tags: elsewhere(0) });
      await aws.sqs.createQueue({ QueueName: 'evt-tail-alive', tags: elsewhere(Date.now()) });
      await aws.sqs.createQueue({ QueueName: 'evt-tail-not-ours' });
      const next = start(onBus('tail --yes --count 1'));
      await next.said('2 earlier tails');
      await aws.put('Order.paid');
      await next.ended;
      await expect.poll(() => running.lines).toHaveLength(1);
      await running.stop();
      expect(await aws.leftovers()).toEqual(['evt-tail-alive', 'evt-tail-not-ours'].map(aws.urlOf));
    });

    it('removes its queue when it may not make a rule', async () => {
      const aws = await withBus();
      aws.intercept = (action) =>
        /PutRule|RemoveTargets/.test(action) ? refusal('AccessDeniedException', 'no') : undefined;
      const { code, stderr } = await evt(onBus('tail --yes'));
      expect([code, stderr, await aws.leftovers()]).toEqual([3, expect.stringContaining('events:PutRule'), []]);
    });

    it('tails in the dashboard once asked to, and cleans up on quitting', async () => {
      const aws = await withBus();
      const terminal = inTerminal(['--url', BUS], { columns: 140 });
      await terminal.shows('evt-tail-');
      expect(aws.sent('CreateQueue')).toEqual([]);
      terminal.type('R');
      await terminal.shows('> [ Cancel ]');
      terminal.type('\t');
      await terminal.shows('> [ Go ahead ]');
      terminal.type('\r');
      await expect.poll(() => aws.sent('ReceiveMessage')).not.toEqual([]);
      await aws.put('Order.paid');
      await terminal.shows('Order.paid');
      terminal.type('q');
      expect([await terminal.ended, await aws.leftovers()]).toEqual([0, []]);
    });

    it('carries on after an outage', async () => {
      const aws = await withBus();
      aws.intercept = (action) =>
        action === 'ReceiveMessage' ? refusal('ServiceUnavailable', 'later', 503) : undefined;
      const tail = start(onBus('tail --yes --count 1'));
      await tail.said('trying again');
      await aws.put('Order.paid');
      aws.intercept = () => undefined;
      await tail.ended;
      expect([tail.code, tail.lines.length, await aws.leftovers()]).toEqual([0, 1, []]);
    });
  });

  describe('publishing', () => {
    it('puts the data in detail, or the whole event if asked, and refuses to drop an attribute', async () => {
      const aws = await fresh();
      await aws.events.createEventBus({ Name: 'shop' });
      await ok(onBus('publish Order.created --source shop --data {"p":1.10}'));
      const refused = await evt(onBus('publish Order.created --subject order-1'));
      expect([refused.code, refused.stderr]).toEqual([2, expect.stringMatching(/"subject".*format=cloudevents/s)]);
      await ok(on('publish Order.created --subject order-1', '--url', `${BUS}&format=cloudevents`));
      expect(aws.sent('PutEvents').flatMap(({ Entries }) => Entries)).toMatchObject([
        { EventBusName: 'shop', Source: 'shop', DetailType: 'Order.created', Detail: '{"p":1.10}' },
        { DetailType: 'Order.created', Detail: expect.stringContaining('"subject":"order-1"') },
      ]);
    });

    it('fails when an entry is refused in a successful answer, or the bus does not exist', async () => {
      const aws = await fresh();
      expect([(await evt(onBus('publish Order.created'))).code, aws.sent('PutEvents')]).toEqual([2, []]);
      await aws.events.createEventBus({ Name: 'shop' });
      const Entries = [{ ErrorCode: 'NotAuthorizedForSourceException', ErrorMessage: 'no' }];
      aws.intercept = (action) => (action === 'PutEvents' ? { body: { FailedEntryCount: 1, Entries } } : undefined);
      const { code, stdout, stderr } = await evt(onBus('publish Order.created'));
      expect([code, stdout, stderr]).toEqual([3, '', expect.stringContaining('Order.created')]);
    });

    it('sends the data to a queue as the body, and shows the same event when it has failed', async () => {
      const aws = await fresh();
      await aws.queue('billing', { dlq: 'billing-dlq' });
      const line =
        '{"specversion":"1.0","id":"1","source":"/shop","type":"Order.created","time":"2027-01-01T10:00:00.123456789+01:00","subject":"注文","data":{"p":1.10}}';
      await ok(on('publish --file', writeInHome('one.json', line), '--url', `${URL}?queue=billing`));
      expect(aws.sent('SendMessageBatch')).toMatchObject([{ Entries: [{ MessageBody: '{"p":1.10}' }] }]);
      await aws.fail('billing');
      expect((await letters(await open(URL)))[0].json).toBe(line);
    });

    it('keeps order on a FIFO queue, and refuses what a queue cannot do', async () => {
      const aws = await fresh();
      await aws.queue('orders.fifo');
      const records = Array.from({ length: 25 }, (_, n) => `{"n":${n}}`);
      await ok(on('publish Order.created --to orders.fifo --subject o-1 --file -'), { input: records.join('\n') });
      expect(await aws.bodies('orders.fifo')).toEqual(records);
      for (const words of ['--data 1', '--data 1 --to orders.fifo --delay 5s', '--to orders.fifo'])
        expect((await evt(on(`publish Order.created ${words}`))).code, words).toBe(2);
    });
  });
});
