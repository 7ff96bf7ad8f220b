import { describe, expect, it } from 'vitest';
import { parseTraceContext } from '../../src/core/events/trace-context.js';
import { open, read, subscribe, work } from '../support/broker.js';
import { FULL_BROKERS } from '../support/brokers.js';
import { EVT, ok } from '../support/cli.js';
import { client } from '../support/sdk-client.js';
import { BATCH, cloudEvent, STRUCTURED, serving, webhook } from './support.js';

const IDS = `${'a1'.repeat(16)}-${'b2'.repeat(8)}`;
const TRACE = { traceparent: `00-${IDS}-01`, tracestate: 'shop=7,bank=x y' };
const OTHER_PARENT = `00-${'c3'.repeat(16)}-${'d4'.repeat(8)}-00`;
const traceOf = ({ traceparent, tracestate }) => ({ traceparent, tracestate });
const storedTraces = async (broker) => (await read(broker)).map(({ json }) => traceOf(JSON.parse(json)));

describe('a trace context in HTTP headers', () => {
  it('is stored in every mode, unless the event has its own', async () => {
    const { post, broker } = await serving();
    await post(cloudEvent(1), { headers: { ...STRUCTURED, ...TRACE } });
    await post('', { headers: { 'ce-type': 'A.b', ...TRACE } });
    await post([cloudEvent(3), cloudEvent(4, { traceparent: OTHER_PARENT })], { headers: { ...BATCH, ...TRACE } });
    await post(cloudEvent(5), { headers: { ...STRUCTURED, ...TRACE, traceparent: 'broken' } });
    expect(await storedTraces(broker)).toEqual([TRACE, TRACE, TRACE, { traceparent: OTHER_PARENT }, {}]);
  });

  it('does not make a repeat from another span a new event', async () => {
    const { post } = await serving();
    await post(cloudEvent(1), { headers: { ...STRUCTURED, ...TRACE } });
    const repeat = await post(cloudEvent(1), { headers: { ...STRUCTURED, traceparent: OTHER_PARENT } });
    expect(repeat.body).toMatchObject({ published: 0, duplicates: 1 });
  });

  it('comes back with a callback', async () => {
    const hook = await webhook();
    const { post, broker } = await serving({ callbackPrefixes: [new URL(hook.url)] });
    await subscribe(broker, 's');
    await work(broker, 's', () => 1);
    await post(cloudEvent(1), { headers: { ...STRUCTURED, ...TRACE }, query: `?callback=${hook.url}` });
    await expect
      .poll(() => hook.requests)
      .toMatchObject([{ headers: { ...TRACE, 'ce-traceparent': TRACE.traceparent } }]);
  });

  it.each([
    [`00-${'0'.repeat(32)}-${'b2'.repeat(8)}-01`, 'a=1', undefined],
    [`ff-${IDS}-01`, '', undefined],
    [`00-${IDS}-01-more`, '', undefined],
    [`01-${IDS}-ff-more`, ' a=1 ,, b=2', { traceparent: `00-${IDS}-01`, tracestate: 'a=1,b=2' }],
    [`00-${IDS}-01`, 'a=1\r\nx: y', { traceparent: `00-${IDS}-01` }],
    [
      `00-${IDS}-01`,
      `a=${'x'.repeat(256)},b=${'x'.repeat(256)},c=1`,
      { traceparent: `00-${IDS}-01`, tracestate: `a=${'x'.repeat(256)},c=1` },
    ],
  ])('is checked: %s', (parent, state, expected) => {
    expect(parseTraceContext(parent, state)).toEqual(expected);
  });
});

describe.each(FULL_BROKERS)('a trace context on %s', (_, freshUrl) => {
  it('passes through a command and an SDK handler, and out through a webhook', async () => {
    const [url, hook] = [await freshUrl(), await webhook()];
    const [broker, env] = [await open(url), { EVT_URL: url, NODE: process.execPath, EVT }];
    await subscribe(broker, 'command', { patterns: ['Step.one'] });
    await subscribe(broker, 'hook', { patterns: ['Step.three', 'Step.apart'] });
    const { on, send } = client({ url });
    await on('Step.two', async () => {
      await send('Step.three');
      await send('Step.apart', {}, { traceId: OTHER_PARENT });
    });
    await send('Step.one', {}, { extensions: TRACE });
    const command = `echo "$EVT_TRACEPARENT|$EVT_TRACESTATE|$TRACEPARENT|$TRACESTATE"
      echo '{"type":"Step.piped"}' | "$NODE" "$EVT" publish --file - && "$NODE" "$EVT" publish Step.two`;
    const { lines } = await ok(['sub', 'run', 'command', '--drain', '--exec', command], { env });
    expect(lines[0].split('|')).toEqual([...Object.values(TRACE), ...Object.values(TRACE)]);
    const apart = { traceparent: OTHER_PARENT };
    await expect.poll(() => storedTraces(broker)).toEqual([TRACE, TRACE, TRACE, TRACE, apart]);
    await ok(`sub run hook --drain --forward ${hook.url}`, { env });
    const sent = hook.requests.map(({ body, headers }) => [JSON.parse(body).type, traceOf(headers)]);
    expect(Object.fromEntries(sent)).toEqual({ 'Step.three': TRACE, 'Step.apart': apart });
  });
});
