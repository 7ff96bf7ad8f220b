import { describe, expect, it } from 'vitest';
import { publish } from '../../src/core/publishing/publish.js';
import { definitionOf } from '../../src/core/subscriptions/define.js';
import { event, open } from '../support/broker.js';
import { evt, json, ok } from '../support/cli.js';
import { writeInHome } from '../support/files.js';
import { client } from '../support/sdk-client.js';

const publishTypes = async (...types: string[]) =>
  publish(
    await open(),
    types.map((type) => event(type, { type })),
  );
const typesIn = (records) => records.map(({ type }) => type);

describe.each(['A.x,A.y', 'A.{x,y}', 'A.x|A.y', '#.x,#.y'])('the pattern %s', (pattern) => {
  it('selects both types in commands', async () => {
    await publishTypes('A.x', 'A.y', 'A.z');
    expect(typesIn(await json(`tail ${pattern} --no-follow`))).toEqual(['A.x', 'A.y']);
    expect(typesIn(await json(`types ${pattern}`))).toEqual(['A.x', 'A.y']);
    expect(await json(`sub create s ${pattern} --from beginning --max-attempts 1`)).toMatchObject([{ pending: 2 }]);
    await evt(['sub', 'run', 's', '--exec', 'false', '--drain']);
    expect(await json(`dlq list --type ${pattern}`)).toHaveLength(2);
    expect((await evt(`wait A.z --fail-on ${pattern} --from beginning`)).stderr).toContain('A.x came first');
  });

  it('selects both types in the SDK and in evt.yaml', async () => {
    const { on, send, listen, idle } = client();
    const seen: unknown[] = [];
    on(pattern, (data) => void seen.push(data), { ordered: true });
    const heard = listen(pattern);
    for (const type of ['A.z', 'A.y', 'A.x']) await send(type, type);
    await idle();
    expect([seen, typesIn(await heard)]).toEqual([['A.y', 'A.x'], ['A.y']]);

    const subscriptions = { s: { patterns: pattern, from: 'beginning' } };
    writeInHome('evt.yaml', JSON.stringify({ subscriptions, types: { [pattern]: { rules: { n: 'required' } } } }));
    await ok('apply');
    expect(await json('sub show s')).toMatchObject([{ pending: 2 }]);
    await expect(send('A.y', {})).rejects.toThrow('n is required');
  });
});

it('asks whether a list in wait --all means each type or any one', async () => {
  await publishTypes('A.y', 'B.z');
  expect(await evt('wait A.x,A.y --all')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`Write A.x A.y for each, or 'A.x|A.y' for any one.`),
  });
  expect(typesIn(await json('wait A.x|A.y B.z --all --from beginning'))).toEqual(['A.y', 'B.z']);
});

it('keeps a stored pattern with a comma through a change of settings', async () => {
  const broker = await open();
  await broker.subscriptions.put(
    { ...definitionOf({ name: 's', patterns: [] }), patterns: ['A.x,v1'] },
    { from: 'end' },
  );
  await ok('sub update s --concurrency 2');
  await publish(broker, [event('1', { type: 'A.x' }), event('2', { type: 'A.x,v1' })]);
  expect(await json('sub show s')).toMatchObject([{ patterns: ['A.x,v1'], pending: 1 }]);
});

it('says when a pattern matches no known type', async () => {
  await publishTypes('Order.created');
  const { stderr } = await ok('tail Order.craeted,Refund.* --no-follow');
  expect(stderr).toContain('Did you mean Order.created?');
  expect(stderr).toContain('No known type matches Refund.* yet');
  await ok('sub create s * --from beginning --max-attempts 1');
  await evt('sub run s --exec false --drain');
  expect((await ok('dlq list --type order.*')).stderr).toContain('Did you mean Order.*?');
});
