import { expect, it } from 'vitest';
import { PermanentError } from '../../src/core/delivery/failures.js';
import { buildEvent } from '../../src/core/events/build.js';
import { publish } from '../../src/core/publishing/publish.js';
import { findSubscription } from '../../src/core/subscriptions/find.js';
import { sleep } from '../../src/core/time/waiting.js';
import { drained, event, failPending, gate, letters, open, subscribe, work } from '../support/broker.js';
import { json, ok, start } from '../support/cli.js';
import { writeInHome } from '../support/files.js';
import { client } from '../support/sdk-client.js';
import { dashboard, troubledShop } from './screen.js';

it('lists subscriptions worst first, names the worst problem, and pauses, resumes and seeks', async () => {
  const broker = await troubledShop();
  await subscribe(broker, 'audit');
  const ui = await dashboard();
  await ui.shows(/> billing .*failing.*\n.* audit .*idle.*\n.* mailer +Order\.\* +12 .*no worker/);
  await ui.shows(/pending 12 .*dead 12[^$]*billing has 12 dead letters/);
  await ui.after(['1', 'G', 'p'], 'Paused mailer.  Same as: evt sub pause mailer');
  expect((await findSubscription(broker, 'mailer')).pause).toBeDefined();
  ui.press('c');
  await ui.copied().toBe('evt sub pause mailer');
  await ui.after(['p'], 'Resumed mailer.');
  const { definition, pause } = await findSubscription(broker, 'mailer');
  expect(pause).toBeUndefined();

  await work(broker, 'mailer');
  await ui.after(['enter'], new RegExp(`pid ${process.pid}[^$]*${definition.subscriberId}[^$]*max-attempts +3`));
  await ui.escape('Subscription mailer');
  await ui.after(['s', 'audit', 'enter'], /"audit".*\n.*\n.*> audit/);
  await ui.after(['r', 'yesterday-ish'], 'Replay audit from');
  await ui.after(['ctrl+u', '1h', 'enter'], /12 events from history[^$]*evt sub seek audit --to 1h[^$]*> \[ Cancel \]/);
  await ui.after(['left', 'enter'], 'Moved audit: 12 to replay');
  expect((await findSubscription(broker, 'audit')).pending).toBe(12);
  await ui.after([':', 'audit', 'enter'], /sub seek +audit.*\n.*sub resume +mailer.*\n.*sub pause +mailer/);
  await ui.after(['enter'], '"action": "sub seek"');
});

it('says what a rebuild after a prune would lose, and goes on only when told to', async () => {
  const broker = await open();
  await publish(broker, [event(5, { type: 'Order.old' }), event(1)]);
  const sum = { documentId: () => 'all', initialState: () => 0, evolve: (total, { data }) => total + data.n };
  const totals = client().projector({ name: 'totals', ...sum });
  await expect.poll(() => totals.get('all')).toBe(6);
  await ok('prune Order.old --before now --yes');
  const ui = await dashboard();
  await ui.shows('totals');
  await ui.after(['1', 'r'], 'Replay totals from');
  await ui.after(['ctrl+u', 'beginning', 'enter'], /been pruned[^$]*--allow-pruned[^$]*without them.*> \[ Cancel \]/);
  expect(await totals.get('all')).toBe(6);
  await ui.after(['left', 'enter'], 'Moved totals');
  await expect.poll(() => totals.get('all')).toBe(1);
});

it('shows the rate, and says that a subscription is falling behind', async () => {
  const broker = await open();
  await subscribe(broker, 'billing');
  await work(broker, 'billing', () => sleep(100));
  start('publish Order.created --count 100000 --rate 1000');
  const ui = await dashboard();
  await ui.shows(
    /[1-9][\d,]*\/s [▁-▇]+ +pending [\d,]+ ▲[^$]*billing is falling behind: [\d,]+\/s arriving, [\d.]+\/s handled/,
  );
});

it('tries one, then replays the previewed letters to the failed subscription only', async () => {
  const broker = await troubledShop();
  const mailer = await work(broker, 'mailer');
  await drained(broker, 'mailer');
  const billing = await work(broker, 'billing', ({ stored }) => {
    if (stored.id === 'late') throw new PermanentError('Timeout after 5ms');
  });
  const ui = await dashboard();
  await ui.after(['2'], /> +9 +Timeout after <n>ms +billing.*\n.* 3 +Card declined/);
  await ui.after(['r'], /Replay 9 dead letters[^$]*evt dlq replay billing --group \w+ --verify[^$]*> \[ Cancel \]/);
  ui.press('enter');
  await ui.hides('Replay 9');
  expect(billing.seen).toEqual([]);

  await ui.after(['r'], 'Replay 9 dead letters');
  await publish(broker, [event('late')]);
  await expect.poll(() => letters(broker)).toHaveLength(13);
  await ui.after(['tab', 'enter'], /Replay 8 dead letters[^$]*Tried one .*1 succeeded/);
  await ui.after(['shift+tab', 'right', 'left', 'enter'], '8 succeeded, 0 failed again, 0 not tried');
  expect(billing.seen.toSorted()).toEqual(['1', '10', '11', '2', '3', '5', '6', '7', '9', 'late']);
  expect(mailer.seen).toHaveLength(13);
  await ui.shows('4 in 2 groups');
});

it('shows progress, stops on esc, and stops by itself when letters fail again', async () => {
  const broker = await troubledShop();
  const { open: release, opened } = gate();
  await work(broker, 'billing', async () => {
    await opened;
    throw new PermanentError('Still down');
  });
  const ui = await dashboard();
  await ui.after(['2', 'r'], '[ Replay 9 ]');
  await ui.after(['left', 'enter'], /Replaying 9[^$]*█+░+[^$]*1 with no outcome yet, 8 not tried/);
  await ui.after(['q', 'esc'], 'Stopped: interrupted');
  release();
  await ui.after(['enter'], /1 +Still down/);
  await ui.after(['r'], '[ Replay 8 ]');
  await ui.after(['left', 'enter'], /Stopped: the one letter tried failed again[^$]*7 not[^$]*Still down/);
  expect(await letters(broker)).toHaveLength(12);
});

it('opens a letter with its attempts, marks letters and groups, discards, and queues a replay with no worker', async () => {
  const broker = await troubledShop();
  const ui = await dashboard();
  await ui.after(['1', 'd'], /Dead letters of billing ━[^$]*Card declined/);
  await ui.escape('Dead letters of');
  await ui.after(['2', 'j', 'enter'], /Dead letters of billing: Card declined[^$]*> dl-/);
  await ui.after(['enter'], /"id": "4"[^$]*Attempt 1, .*Card declined/);
  await ui.escape('Attempt 1');
  await ui.after(['space'], '1 marked');
  await ui.escape('marked');
  await ui.after(['space', 'space', 'D'], /Discard 2 dead letters[^$]*evt dlq purge billing --id dl-\d+ --id dl-\d+/);
  await ui.after(['left', 'enter'], 'Discarded 2 dead letters');
  expect((await letters(broker, { error: 'declined' })).map(({ json }) => JSON.parse(json).id)).toEqual(['4']);
  await ui.after(['2'], '10 in 2 groups');
  await ui.after(['g', 'space', 'space', 'r'], /Replay 10 dead letters[^$]*billing has no worker running/);
  await ui.after(['left', 'enter'], 'Replayed 10 dead letters');
  expect(await findSubscription(broker, 'billing')).toMatchObject({ dead: 0, pending: 10 });
});

it('sets a field in every letter of a group, and masks a secret value in the preview', async () => {
  const broker = await troubledShop();
  const ui = await dashboard();
  await ui.after(['2', 'j', 'e'], 'Set a field');
  await ui.after(['data.token=s3cret', 'enter'], /Replay 3 dead letters[^$]*--set 'data.token=••••••'/);
  expect(ui.screen).not.toContain('s3cret');
  await ui.after(['left', 'enter'], 'Replayed 3 dead letters');
  const delivered = [];
  await work(broker, 'billing', ({ stored }) => void delivered.push(JSON.parse(stored.dataJson).token));
  await expect.poll(() => delivered).toEqual(['s3cret', 's3cret', 's3cret']);
});

it('edits a letter and replays it, with other digits and masked values as they were', async () => {
  const broker = await open();
  await subscribe(broker, 'billing');
  const data = '{"amount":"x","id":9007199254740993,"p":1.10,"token":"s3cret"}';
  await publish(broker, [buildEvent({ id: 'first', type: 'Order.created', payload: { json: data } })]);
  await failPending(broker, 'billing');
  const delivered = [];
  await work(broker, 'billing', ({ stored }) => void delivered.push([stored.dataJson, stored.text('causationid')]));
  const ui = await dashboard();
  await ui.after(['2', 'enter'], '> dl-');
  await ui.after(['e', 'ctrl+s'], 'Nothing is changed yet');
  await ui.after(['down', 'end', 'left', 'backspace', 'backspace', 'backspace'], /Not yet +Data/);
  await ui.after(['12'], '+ data.amount: 12');
  await ui.after(['ctrl+s'], /Replay 1 dead letter[^$]*--set/);
  await ui.after(['left', 'enter'], '1 succeeded');
  expect(delivered).toEqual([[data.replace('"x"', '12'), 'first']]);
  expect(ui.raw).not.toContain('s3cret');
});

it('lists types and schedules, and switches context', async () => {
  await troubledShop();
  await ok(['schedule', 'add', 'nightly', '0 3 * * *', 'Report.due']);
  await ok(['publish', 'Staging.only', '--url', 'sqlite:staging.db']);
  const contexts = { staging: { url: 'sqlite:staging.db', readOnly: true }, broken: { url: 'ftp://nowhere' } };
  writeInHome('config.json', JSON.stringify({ contexts }));
  const ui = await dashboard();
  await ui.after([':', 'sch', 'tab', 'enter'], /nightly +0 3 \* \* \*.*Report\.due/);
  await ui.after([':', 'types', 'enter'], /> Order\.created +12 /);
  await ui.after(['enter'], '3 Events  Order.created');
  await ui.escape('Events  Order.created');
  await ui.after([':', 'nope', 'enter'], 'There is no view or context "nope"');
  await ui.after(['ctrl+w', 'broken', 'enter'], /> billing[^$]*is not a broker's URL/);
  await ui.after([':', 'staging', 'enter'], /evt {2}staging.*read-only[^$]*Staging\.only/);
  await ui.after([':', 'start', 'enter'], '> billing');
  await ui.after(['1', 'p'], 'Paused billing');
  expect(await json('sub show billing')).toMatchObject([{ active: false }]);
});
