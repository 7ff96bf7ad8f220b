import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { isJsonContent } from '../../src/core/events/build.js';
import { encodeHeaderValue } from '../../src/core/events/headers.js';
import { read } from '../support/broker.js';
import { CONFORMANCE_DIR } from '../support/files.js';
import { bearer, serving } from './support.js';

const file = (name: string) => readFileSync(join(CONFORMANCE_DIR as string, 'cloudevents-conformance', name), 'utf8');
const onlyEvent = async (broker) => JSON.parse((await read(broker))[0].json);
const rowsOf = (table: string) =>
  [...table.matchAll(/^\s*\|(.*)\|/gm)].slice(1).map(([, row]) => row.split('|').map((cell) => cell.trim()));

/** Expands each Scenario Outline of the feature file into one scenario for each example. */
function scenarios() {
  const outlines = file('features/http-protocol-binding.feature').split('Scenario Outline:').slice(1);
  return outlines.flatMap((outline) => {
    const [steps, examples] = outline.split('Examples:');
    return rowsOf(examples).map(([contentType]) => {
      const [, request, table, data] = steps.replaceAll('<contentType>', contentType).split('"""');
      const attributes = Object.fromEntries(rowsOf(table));
      return { request: request.replace(/^ {8}/gm, '').trim(), expected: { ...attributes, data: JSON.parse(data) } };
    });
  });
}

function eventsIn(name: string) {
  return parseAllDocuments(file(name), { schema: 'failsafe' }).map((document) => {
    const { ContextAttributes, Data: text } = document.toJS();
    const { Extensions, ...attributes } = ContextAttributes;
    const all = { datacontenttype: 'application/json', ...attributes, ...Extensions };
    return { text, attributes: all, data: isJsonContent(all.datacontenttype) ? JSON.parse(text) : text };
  });
}

describe.skipIf(!CONFORMANCE_DIR)('the CloudEvents conformance files', () => {
  it('passes the HTTP feature', async () => {
    expect(scenarios()).toHaveLength(4);
    for (const { request, expected } of scenarios()) {
      const { port, broker } = await serving();
      const head = request
        .replace('/someresource', '/events')
        .replace('\n', `\nAuthorization: ${bearer('operate').authorization}\n`);
      const [lines, body] = head.split('\n\n');
      const socket = connect(port, '127.0.0.1');
      socket.write(`${lines.replaceAll('\n', '\r\n')}\r\n\r\n${body}`);
      expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 202/);
      socket.destroy();
      expect(await onlyEvent(broker)).toEqual(expected);
    }
  });

  it.each(['binary', 'structured'])('takes the 1.0 events in %s mode', async (mode) => {
    const events = [...eventsIn('yaml/v1.yaml'), ...eventsIn('yaml/v1.0/v1_minimum.yaml')];
    expect(events).toHaveLength(8);
    for (const { text, attributes, data } of events) {
      const { post, broker } = await serving();
      const { datacontenttype, ...rest } = attributes;
      const headers = Object.fromEntries([
        ['content-type', datacontenttype],
        ...Object.entries(rest).map(([name, value]) => [`ce-${name}`, encodeHeaderValue(value as string)]),
      ]);
      const answer = await (mode === 'binary' ? post(text, { headers }) : post({ ...attributes, data }));
      expect(answer.status, answer.text).toBe(202);
      expect(await onlyEvent(broker)).toEqual({ ...attributes, data });
    }
  });
});
