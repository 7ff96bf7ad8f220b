import { expect, it } from 'vitest';
import { buildEvent } from '../../src/core/events/build.js';
import { publish } from '../../src/core/publishing/publish.js';
import { event, open, read, subscribe } from '../support/broker.js';
import { EVT, ok, startProgram } from '../support/cli.js';
import { writeInHome } from '../support/files.js';
import { dashboard } from './screen.js';

it('completes the type, starts from blanked data, says who receives it, and shows a command that does the same', async () => {
  const broker = await open();
  await subscribe(broker, 'big', { patterns: ['Order.*'], where: 'data.total > 100' });
  await subscribe(broker, 'users', { patterns: ['User.*'] });
  await publish(broker, [event(1, { data: { total: 7, city: 'Lyon' } })]);
  const ui = await dashboard();
  await ui.after(['n', 'Or', 'tab'], /Type +Order\.created[^$]*"total": 0,.*\n.*"city": ""[^$]*no subscription/);
  await ui.after(['tab', `it's $HOME x`, 'ctrl+w', 'backspace', 'ctrl+a', 'delete', 'I', 'ctrl+e', '!'], `It's $HOME!`);
  await ui.after(['enter', 'down', 'end', 'left', 'backspace', '1.10e3'], /Goes to +big /);
  await ui.after(['home', 'right', 'right', 'enter', 'up', 'tab'], '> [ Publish ]');
  await ui.after(['enter'], 'Published Order.created');
  ui.press('c');
  const command = `evt publish Order.created --subject 'It'\\''s $HOME!' --data '{"total":1.10e3,"city":""}'`;
  await ui.copied().toBe(command);
  await startProgram('bash', ['-c', `evt() { "${process.execPath}" "${EVT}" "$@"; }; ${command}`]).ended;
  const [, ...made] = (await read(broker)).map(({ json }) => json.replace(/"(id|time)":"[^"]*"/g, ''));
  expect(made).toEqual([made[0], made[0]]);
  expect(made[0]).toContain('"data":{"total":1.10e3,"city":""}');
});

it('takes a paste as text, never as keys, and refuses what the rules of the type refuse', async () => {
  const broker = await open();
  const rules = { schema: { type: 'object', required: ['total'] } };
  await ok(['apply', '-y', '-f', writeInHome('evt.yaml', JSON.stringify({ types: { 'Order.created': rules } }))]);
  const ui = await dashboard();
  ui.paste('nq\r');
  await ui.shows('Pasted text is ignored');
  ui.press('n');
  ui.paste('Order.created\r');
  ui.press('down', 'down');
  ui.paste('\uFEFF{\r\n\t"totl": 1\r\n}\r\n\r\n');
  await ui.shows(/Not yet .*total/);
  await ui.after(['ctrl+s', 'ctrl+u'], /Data +┃/);
  ui.paste('{"total":\r\n1}\r\n\x13');
  await ui.shows('\\u0013');
  expect(await read(broker, { patterns: ['Order.*'] })).toEqual([]);
  await ui.after(['backspace', 'ctrl+s', 'ctrl+s'], 'Published');
  expect(await read(broker, { patterns: ['Order.*'] })).toHaveLength(1);
});

it('edits an event as a new one, keeping its attributes, digits and masked values', async () => {
  const broker = await open();
  const json = '{"id":9007199254740993,"secret":{"a":"s3cret"}}';
  const draft = { type: 'Order.created', source: '/shop', subject: 's3cret-subject', extensions: { tenantid: 't7' } };
  await publish(broker, [buildEvent({ ...draft, id: 'first', causationId: 'earlier', payload: { json } })]);
  writeInHome('config.json', '{"mask":["subject"]}');
  const ui = await dashboard();
  await ui.after(['e'], /Publish as a new event[^$]*"secret": "••••••1"[^$]*tenantid=t7/);
  await ui.after(['tab', 'right'], '> [ Cancel ]');
  await ui.after(['left', 'enter'], 'Published');
  const [, copy] = await read(broker);
  expect(copy.id).not.toBe('first');
  expect(copy.json).toContain(`"tenantid":"t7","data":${json}`);
  expect(JSON.parse(copy.json)).toMatchObject({ source: '/shop', subject: 's3cret-subject' });
  expect(copy.json).not.toContain('earlier');
  expect(ui.raw).not.toContain('s3cret');
});
