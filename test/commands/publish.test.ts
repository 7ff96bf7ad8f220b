import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { evt, json, ok, start } from '../support/cli.js';
import { CONFORMANCE_DIR, writeInHome } from '../support/files.js';

const line = (id: number) =>
  `{"specversion":"1.0","id":"${id}","source":"/s","type":"A.b","data":{"p":1.10,"city":"東京"}}`;
const LINES = [1, 2, 3].map(line);
const stored = async () => (await ok('tail --no-follow')).lines;

describe('evt publish', () => {
  it('builds an event from flags, and reports a duplicate without storing it', async () => {
    const words =
      'publish $.Order.created --id 7 --source /shop --subject o-1 --ext tenantid=9 --data {"id":9007199254740993} --set p=1.10 --set a.b=x';
    expect(await json(words)).toMatchObject([{ published: 1, duplicates: 0, id: '7' }]);
    expect(await json(words)).toMatchObject([{ published: 0, duplicates: 1 }]);
    expect(await stored()).toEqual([
      '{"specversion":"1.0","id":"7","source":"/shop","type":"Order.created","subject":"o-1","datacontenttype":"application/json","tenantid":"9","data":{"id":9007199254740993,"p":1.10,"a":{"b":"x"}}}',
    ]);
  });

  it('takes text, bytes and stdin as data, and otherwise leaves stdin alone', async () => {
    writeInHome('scan', Buffer.from([0, 255, 1]));
    await ok('publish A.text --content-type text/plain --data {"not":json');
    await ok('publish A.bytes --content-type image/png --data @scan');
    await ok('publish A.piped --data @-', { input: '\uFEFF null\r\n' });
    await ok('publish A.none', { input: null });
    expect((await json('tail --no-follow')).map(({ data, data_base64 }) => data_base64 ?? data)).toEqual([
      '{"not":json',
      'AP8B',
      null,
      undefined,
    ]);
  });

  it('gives each copy its own id, and makes each record the data when a type is named', async () => {
    expect(await json('publish A.b --count 2500')).toEqual([{ published: 2500, duplicates: 0 }]);
    await ok('publish A.c --file - --set seen=true', { input: '[{"n":1},{"n":2}]' });
    expect((await ok('tail A.c --no-follow -o data')).lines).toEqual(['{"n":1,"seen":true}', '{"n":2,"seen":true}']);
  });

  it.each([
    ['a byte-order mark', `\uFEFF${LINES.join('\n')}\n`],
    ['CRLF and blank lines', `\r\n${LINES.join('\r\n\r\n')}\r\n`],
    ['no last newline', LINES.join('\n')],
    ['pretty objects one after another', LINES.map((text) => text.replaceAll(',"', ',\n  "')).join('\n')],
    ['an array', `[\n${LINES.join(',\n')}\n]\n`],
  ])('reads a file with %s like a clean one', async (_, text) => {
    await ok(['publish', '--file', writeInHome('events.json', text)]);
    expect(await stored()).toEqual(LINES);
  });

  it.each([
    ['UTF-16', Buffer.from(`\uFEFF${LINES.join('\n')}`, 'utf16le'), /in\.json: .*UTF-16/],
    ['UTF-16 without a mark', Buffer.from(LINES.join('\n'), 'utf16le'), /UTF-16/],
    ['Latin-1', Buffer.from(`${LINES[0].replace('東京', 'x')}\n{"type":"é"}`, 'latin1'), /line 2: .*not UTF-8/],
    ['CSV', 'type,id\nA.b,1\n', /line 1: .*CSV/],
    ['quoted CSV', '"type";"id"\n"A.b";"1"\n', /line 1: .*CSV/],
    [
      'a broken line 3',
      `${LINES[0]}\n${LINES[1]}\n{"type":"A.b","data":\n${LINES[2]}\n${line(4)}\n`,
      /line 3: Invalid JSON/,
    ],
    ['a last record cut short', `${LINES[0]}\n\n{"type":"A.`, /line 3: .*ends inside a string/],
    ['an array that is not closed', `[${LINES.join(',')}`, /closing/],
    ['a record without a type', `${LINES[0]}\n{"id":"2"}\n`, /line 2: .*no "type"/],
    ['a huge record', `${LINES[0]}\n{"data":"${'x'.repeat(40 * 1024 * 1024)}`, /line 2: .*8 MiB/],
  ])('names the cause and stores nothing for %s', async (_, content, message) => {
    writeInHome('in.json', content);
    expect(await evt('publish --file in.json')).toMatchObject({
      code: 2,
      stdout: '',
      stderr: expect.stringMatching(message),
    });
    expect(await stored()).toEqual([]);
  });

  it('publishes a pipe as it arrives, and says how many went in before a bad record', async () => {
    const publisher = start('publish', { input: null });
    publisher.child.stdin.write(`${LINES[0]}\n`);
    await expect.poll(stored).toEqual([LINES[0]]);
    publisher.child.stdin.write(`${LINES[1]}\nbroken\n${LINES[2]}\n`);
    await publisher.ended;
    expect([publisher.code, publisher.stderr]).toEqual([2, expect.stringMatching(/stdin, line 3.*\n.*2 published/)]);
    expect(await stored()).toEqual(LINES.slice(0, 2));
  });

  it('says how many went in when it is interrupted', async () => {
    const publisher = start('publish A.b --count 100000 --rate 50 -o json');
    await expect.poll(async () => (await stored()).length).toBeGreaterThan(0);
    expect(await publisher.stop('SIGINT')).toBe(1);
    expect(JSON.parse(publisher.stderr.trim().split('\n').at(-1))).toMatchObject({
      error: 'Interrupted',
      published: (await stored()).length,
    });
  });
});

describe.skipIf(!CONFORMANCE_DIR)("other systems' events", () => {
  const filesOf = (set: string) =>
    readdirSync(join(CONFORMANCE_DIR, set), { recursive: true })
      .filter((name) => name.endsWith('.json'))
      .map((name) => join(CONFORMANCE_DIR, set, name));
  const unspaced = (file: string) => readFileSync(file, 'utf8').replace(/("(?:[^"\\]|\\.)*")|\s+/g, '$1');

  it("gives Google's events back unchanged but for white space", async () => {
    const files = filesOf('google-cloudevents');
    for (const file of files) await ok(['publish', '--file', file]);
    expect([files.length, await stored()]).toEqual([3, files.map(unspaced)]);
  });

  it("gives AWS's payloads back unchanged but for white space", async () => {
    const files = filesOf('aws-lambda-go');
    for (const file of files) await ok(['publish', 'Aws.sample', '--data', `@${file}`]);
    expect([files.length, (await ok('tail --no-follow -o data')).lines]).toEqual([25, files.map(unspaced)]);
  });
});
