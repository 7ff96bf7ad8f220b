import { readFileSync, statSync } from 'node:fs';
import { expect, it } from 'vitest';
import { buildEvent } from '../../src/core/events/build.js';
import { publish } from '../../src/core/publishing/publish.js';
import { event, fill, idsTo, open, read } from '../support/broker.js';
import { ok } from '../support/cli.js';
import { inHome } from '../support/files.js';
import { chosenEvent, dashboard, troubledShop } from './screen.js';

it('shows how to publish a first event, and then the event', async () => {
  const ui = await dashboard();
  await ui.shows(`evt publish Order.created --data '{"total":42}'`);
  await ok(['publish', 'Order.created', '--subject', 'order-1', '--data', '{"total":42}']);
  await ui.shows(/> \d\d:.*Order\.created {2}order-1 {2}\{"total":42\}/);
  await ui.shows('"total": 42');
});

it('moves with every moving key, and pages through history in both directions without a gap', async () => {
  await fill(await open(), 700);
  const ui = await dashboard();
  await ui.shows(chosenEvent(700));
  const steps: [string[], number][] = [
    [['k'], 699],
    [['up', 'up'], 697],
    [['j'], 698],
    [['down'], 699],
    [['pageup'], 679],
    [['ctrl+b'], 659],
    [['pagedown'], 679],
    [['ctrl+f'], 699],
    [['g'], 1],
    [['G'], 700],
    [['home'], 1],
    [['j'.repeat(199)], 200],
    [['j'], 201],
    [['end'], 700],
    [['k'.repeat(199)], 501],
    [['pageup'], 481],
  ];
  for (const [keys, n] of steps) await ui.after(keys, chosenEvent(n));
  // The terminal can receive a frame in several pieces, so the lower rows may arrive after the chosen row.
  await expect.poll(() => [...ui.screen.matchAll(/\{"n":"(\d+)"\}/g)].map(([, n]) => n)).toEqual(idsTo(501).slice(480));
});

it('keeps the same event chosen while twice the buffer arrives, counts the new ones, and reads on from it', async () => {
  const broker = await open();
  await fill(broker, 5);
  const ui = await dashboard();
  await ui.after(['p'], 'held');
  await fill(broker, 4505);
  await ui.shows('held, 4,500 new');
  expect(ui.screen).toMatch(chosenEvent(5));
  await ui.after(['j'], chosenEvent(6));
  await ui.after(['f'], chosenEvent(4505));
  await ui.after(['p'], 'held');
  await ui.after(['p'], ' live ');
});

it('filters with completion and history, refuses a wrong filter, and searches all of history', async () => {
  const broker = await open();
  await publish(broker, [event('old', { type: 'User.joined', data: { name: 'Zoë Needle' } })]);
  await fill(broker, 2500);
  await publish(broker, [event('big', { type: 'Order.paid', data: { total: 500 } })]);
  const ui = await dashboard(['dashboard', '$.User.*']);
  await ui.shows(/Events {2}User\.\*.*\n.*Zoë Needle/);
  await ui.after(['/', 'ctrl+u', 'ord', 'tab'], /> Order\. /);
  await ui.after(['* where data.total >'], 'Not yet');
  await ui.after(['enter', ' 100'], `evt tail 'Order.*' --where 'data.total > 100'`);
  await ui.after(['enter'], /Events {2}Order\.\* where data\.total > 100.*\n.*"total":500.*\n┃ +┃/);
  await ui.after(['/', 'ctrl+u', 'order.*', 'enter'], 'Did you mean Order.*?');
  await ui.after(['/', 'up'], '> Order.* where data.total > 100');
  await ui.after(['down'], '> order.*');
  await ui.escape('Patterns and filter');
  await ui.escape('Did you mean');
  await ui.after(['/', 'ctrl+u', 'Order.{paid,lost} total > 1', 'enter'], /Did you mean[ ┃│\n]+data\.total\?/);
  await ui.escape('Did you mean');
  await ui.after(['s', 'zoë n', 'enter'], /"zoë n".*\n.*Needle.*\n┃ +┃/);
  await ui.after(['esc'], '{"n":"2500"}');
});

it('opens an event with what each subscription did, scrolls and searches it, and traces it', async () => {
  const broker = await troubledShop();
  const lines = Object.fromEntries(idsTo(80).map((n) => [`field${n}`, n]));
  await publish(broker, [event('long', { type: 'Invoice.made', data: lines, causationId: '12' })]);
  const ui = await dashboard();
  await ui.after(['4', 'G'], /"field80"[^$]*causationid +12/);
  await ui.shows('No subscription takes it');
  await ui.after(['enter'], /┏ Event .*\n.*Invoice\.made/);
  await ui.after(['/', 'FIELD50', 'enter'], /> {2}"field50"/);
  await ui.after(['t'], /Order\.created[^$]*billing: dead letter[^$]*└─ Invoice\.made[^$]*Same as: evt trace long/);
  await ui.escape('Trace of');
  await ui.escape('┏ Event ');
  await ui.after(['esc'], '┏ 3 Events');
  await ui.after(['k'], /billing +dead letter[^$]*mailer +pending/);
});

it('masks secrets until x, and copies and writes events exactly', async () => {
  const broker = await open();
  const json = '{"password":"hunter2","id":9007199254740993,"p":1.10}';
  await publish(broker, [buildEvent({ type: 'User.made', payload: { json } })]);
  const [{ json: whole }] = await read(broker);
  const ui = await dashboard();
  await ui.shows(/"id": 9007199254740993,.*\n.*"p": 1\.10/);
  expect(ui.raw).not.toContain('hunter2');
  await ui.after(['x'], /revealed[^$]*"password":"hunter2"/);
  ui.press('x', 'y');
  await ui.hides('hunter2');
  await ui.copied().toBe(whole);
  await ui.after(['w', 'ctrl+u', 'out.jsonl', 'enter'], 'Wrote 1 line');
  expect(readFileSync(inHome('out.jsonl'), 'utf8')).toBe(`${whole}\n`);
  expect(statSync(inHome('out.jsonl')).mode & 0o777).toBe(0o600);
  await ui.after(['w', 'ctrl+u', 'out.jsonl', 'enter'], 'a file is in the way');
});
