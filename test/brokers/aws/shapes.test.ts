import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseAddress } from '../../../src/brokers/aws/address.js';
import { messageOf, SQS_BINDING } from '../../../src/brokers/aws/message.js';
import { patternsOfRule, ruleForPatterns } from '../../../src/brokers/aws/rules.js';
import { prepareEvent } from '../../../src/core/events/prepare.js';
import { StoredEvent } from '../../../src/core/events/stored-event.js';
import { compactJson } from '../../../src/core/json/compact.js';
import { setValue } from '../../../src/core/json/edit.js';
import { encodeEdit } from '../../../src/core/messages/encode-edit.js';
import { eventOfMessage } from '../../../src/core/messages/to-event.js';
import { compilePatterns } from '../../../src/core/patterns/match.js';
import { evt } from '../../support/cli.js';
import { CONFORMANCE_DIR } from '../../support/files.js';

const message = (body: string, attributes = {}) =>
  messageOf({ id: 'm-1', body, attributes, time: 0, type: 'billing', source: 'arn:billing' });
const shown = (body: string, attributes = {}) => eventOfMessage(message(body, attributes), SQS_BINDING);

describe('an sqs:// URL', () => {
  it.each([
    ['sqs://', 'not a valid URL'],
    ['sqs://localhost:4566', 'not a region'],
    ['sqs://eu-west-1/orders', 'not a region'],
    ['sqs://eu-west-1?buss=shop', '"buss"'],
    ['sqs://eu-west-1?bus=', 'empty'],
    ['sqs://eu-west-1?only=lambda', 'can only be sqs'],
    ['sqs://key:secret@eu-west-1', 'no credentials'],
  ])('refuses %s', (url, text) => expect(() => parseAddress(url)).toThrow(text));

  it('exits 3 when nothing answers', async () => {
    const { code, stderr } = await evt('sub list --url sqs://eu-west-1');
    expect([code, stderr]).toEqual([3, expect.stringMatching(/^evt: Cannot reach sqs:\/\/eu-west-1/)]);
  });
});

describe('a message as an event', () => {
  it.skipIf(!CONFORMANCE_DIR)("shows each of AWS's sample events as a valid CloudEvent with the same content", () => {
    const folder = join(CONFORMANCE_DIR, 'aws-lambda-go');
    const files = readdirSync(folder).filter((name) => name.endsWith('.json'));
    expect(files.length).toBeGreaterThan(20);
    for (const file of files) {
      const body = readFileSync(join(folder, file), 'utf8');
      const native = JSON.parse(body);
      const { json } = shown(body);
      expect(prepareEvent(compactJson(json)).bytes.toString(), file).toBe(json);
      const { 'detail-type': type, source, detail } = native;
      expect(JSON.parse(json), file).toMatchObject(
        type ? { type, source, data: detail } : { type: 'billing', data: native },
      );
    }
  });

  it("keeps a sender's attributes apart from the event's own", () => {
    const attributes = Object.fromEntries(['type', 'Time', 'tenant-id'].map((name) => [name, { StringValue: 'x' }]));
    expect(shown('hello', attributes).parse()).toMatchObject({
      type: 'billing',
      metatype: 'x',
      metatime: 'x',
      tenantid: 'x',
      data: 'hello',
    });
  });

  const whole = '{"specversion":"1.0","id":"1","source":"s","type":"T","data":"old"}';
  it.each([
    ['old', 'old'],
    ['"old"', '"old"'],
    ['a CloudEvent', whole],
    ['a CloudEvent in an envelope', `{"id":"1","source":"s","detail-type":"T","detail":${whole}}`],
  ])('puts an edit back into %s', (_, body) => {
    const edited = StoredEvent.of(setValue(shown(body).json, ['data'], '"new"'));
    expect(String(encodeEdit(message(body), edited, SQS_BINDING).body)).toBe(body.replace('old', 'new'));
  });
});

describe('rules and patterns', () => {
  const dotted = (...segments: string[]) =>
    fc.array(fc.constantFrom(...segments), { minLength: 1, maxLength: 3 }).map((names) => names.join('.'));
  const types = dotted('a', 'ab', 'b c');
  const ruleMatches = (rule: string, type: string) =>
    JSON.parse(rule)['detail-type']?.some((test) =>
      test.prefix === undefined ? test === type : type.startsWith(test.prefix),
    ) ?? true;

  it("lets every type through a tail's rule that its patterns match, and shows a rule as covering all that it lets through", () => {
    fc.assert(
      fc.property(
        fc.array(dotted('a', 'ab', 'b c', '*', '**', '+'), { minLength: 1, maxLength: 2 }),
        types,
        (patterns, type) => {
          const rule = ruleForPatterns(patterns);
          if (compilePatterns(patterns)(type)) expect(ruleMatches(rule, type)).toBe(true);
          if (ruleMatches(rule, type)) expect(compilePatterns(patternsOfRule(rule))(type)).toBe(true);
        },
      ),
    );
  });
});
