import { spawn } from 'node:child_process';
import { EventBridge } from '@aws-sdk/client-eventbridge';
import { SQS } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { poll } from '../../../src/core/time/waiting.js';
import { freePort } from '../../support/free-port.js';
import { PROGRAMS } from '../../support/programs.js';
import { ACCOUNT, REGION, startGateway } from './gateway.js';

export const MOTO = PROGRAMS.moto;

export const URL = `sqs://${REGION}`;
export const queueArn = (name: string) => `arn:aws:sqs:${REGION}:${ACCOUNT}:${name}`;
export const stringAttributes = (values: Record<string, string>) =>
  Object.fromEntries(Object.entries(values).map(([name, StringValue]) => [name, { DataType: 'String', StringValue }]));

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

/** Runs moto for a suite. The returned function resets moto, and points evt and the AWS SDK at it. */
export function useMoto() {
  let motoUrl: string;
  let stop = async () => {};
  beforeAll(async () => {
    const port = await freePort();
    motoUrl = `http://127.0.0.1:${port}`;
    const env = { ...process.env, MOTO_PORT: String(port), AWS_ENDPOINT_URL: motoUrl };
    const moto = spawn(MOTO, ['-H', '127.0.0.1', '-p', String(port)], { stdio: 'ignore', env });
    const exited = new Promise((resolve) => moto.on('exit', resolve));
    stop = async () => void (moto.kill('SIGKILL') && (await exited));
    await poll(() => fetch(`${motoUrl}/moto-api/reset`, { method: 'POST' }).catch(() => undefined));
  });
  afterAll(() => stop());
  return async () => {
    await fetch(`${motoUrl}/moto-api/reset`, { method: 'POST' });
    const gateway = await startGateway(motoUrl);
    process.env.AWS_ENDPOINT_URL = gateway.url;
    return Object.assign(gateway, nativeClients(gateway.url, motoUrl));
  };
}

function nativeClients(endpoint: string, motoUrl: string) {
  const sqs = new SQS({ region: REGION, endpoint });
  const events = new EventBridge({ region: REGION, endpoint });
  onTestFinished(() => {
    sqs.destroy();
    events.destroy();
  });
  const urlOf = (name: string) => `${motoUrl}/${ACCOUNT}/${name}`;
  const receive = async (name: string, VisibilityTimeout = 600) => {
    const everything = { MessageAttributeNames: ['All'], MessageSystemAttributeNames: ['All' as const] };
    const request = { QueueUrl: urlOf(name), MaxNumberOfMessages: 10, VisibilityTimeout, ...everything };
    return (await sqs.receiveMessage(request)).Messages ?? [];
  };
  const handles = (messages) => messages.map(({ ReceiptHandle }, Id) => ({ Id: String(Id), ReceiptHandle }));
  const aws = {
    sqs,
    events,
    urlOf,
    receive,
    /** With `dlq`, which is created if missing, the queue dead-letters a message after one receive. */
    async queue(name: string, { dlq = undefined as string | undefined, ...Attributes } = {}) {
      if (dlq && !(await sqs.listQueues({ QueueNamePrefix: dlq })).QueueUrls?.length) await aws.queue(dlq);
      const redrive = dlq && {
        RedrivePolicy: JSON.stringify({ deadLetterTargetArn: queueArn(dlq), maxReceiveCount: 1 }),
      };
      const fifo = name.endsWith('.fifo') && { FifoQueue: 'true' };
      await sqs.createQueue({ QueueName: name, Attributes: { ...redrive, ...fifo, ...Attributes } });
    },
    /** Each message is a body, or an entry of SendMessageBatch. */
    async send(name: string, messages) {
      const entries = messages.map((message, Id) => ({
        Id: String(Id),
        ...(typeof message === 'string' ? { MessageBody: message } : message),
      }));
      const size = entries.some(({ MessageBody }) => MessageBody.length > 20_000) ? 1 : 10;
      while (entries.length > 0)
        await sqs.sendMessageBatch({ QueueUrl: urlOf(name), Entries: entries.splice(0, size) });
    },
    async release(name: string, messages) {
      const Entries = handles(messages).map((entry) => ({ ...entry, VisibilityTimeout: 0 }));
      await sqs.changeMessageVisibilityBatch({ QueueUrl: urlOf(name), Entries });
    },
    /** Receives without deleting, until SQS has moved everything to the dead-letter queue. */
    async fail(name: string) {
      for (let batch = await receive(name); batch.length > 0; batch = await receive(name))
        await aws.release(name, batch);
    },
    /** Receives and deletes every visible message. */
    async drain(name: string) {
      const all = [];
      for (let batch = await receive(name); batch.length > 0; batch = await receive(name)) {
        await sqs.deleteMessageBatch({ QueueUrl: urlOf(name), Entries: handles(batch) });
        all.push(...batch);
      }
      return all;
    },
    bodies: async (name: string) => (await aws.drain(name)).map(({ Body }) => Body),
    async depth(name: string) {
      const { Attributes } = await sqs.getQueueAttributes({ QueueUrl: urlOf(name), AttributeNames: ['All'] });
      return [Number(Attributes.ApproximateNumberOfMessages), Number(Attributes.ApproximateNumberOfMessagesNotVisible)];
    },
    /** Creates a rule on the bus `shop`, and the bus if it is missing. Returns the rule's ARN. */
    async rule(Name: string, types: unknown[], target) {
      await events.createEventBus({ Name: 'shop' }).catch(() => undefined);
      const EventPattern = JSON.stringify({ 'detail-type': types });
      const { RuleArn } = await events.putRule({ Name, EventBusName: 'shop', EventPattern });
      await events.putTargets({ Rule: Name, EventBusName: 'shop', Targets: [{ Id: 'one', ...target }] });
      return RuleArn;
    },
    /** Creates a queue and dead-letters all of `messages`, to `NAME-dlq` by default. */
    async failed(name: string, messages, dlq = name.replace(/(\.fifo)?$/, '-dlq$1')) {
      await aws.queue(name, { dlq });
      await aws.send(name, messages);
      await aws.fail(name);
    },
  };
  return aws;
}

/** Returns a command's arguments, with moto's `--url` unless `more` has a URL. */
export const on = (text: string, ...more: string[]) => [
  ...text.split(' '),
  ...more,
  ...(more.includes('--url') ? [] : ['--url', URL]),
];

export const numbered = (count: number) => Array.from({ length: count }, (_, index) => `{"n":${index + 1}}`);
