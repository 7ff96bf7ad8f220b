// The built command loads libraries in another way than the tests of the sources do, so each is loaded once here.
import { expect, it } from 'vitest';
import { loadCodec } from '../../src/core/codecs/load.js';
import { json, ok } from '../support/cli.js';
import { writeInHome } from '../support/files.js';
import { writeOlderProto } from '../support/protobuf.js';
import { startRegistry } from '../support/schema-registry.js';

it('decodes with every library in the built command', async () => {
  const schema =
    '{"type":"record","name":"Line","fields":[{"name":"sku","type":"string"},{"name":"count","type":"int"}]}';
  const { url: registry } = await startRegistry([{ id: 1, subject: 'lines', schema }]);
  const specs = [
    ...['zstd', 'snappy', 'msgpack', 'cbor', 'registry:lines'],
    ...[`proto:${writeOlderProto()}#Line`, `avro:${writeInHome('line.avsc', schema)}`],
  ];
  const data = { sku: 'a', count: 2 };
  let input = '';
  for (const [index, spec] of specs.entries()) {
    const body = await (await loadCodec(spec, { registry })).encode(Buffer.from(JSON.stringify(data)));
    input += `${JSON.stringify({ type: `line.n${index}`, data_base64: body.toString('base64') })}\n`;
  }
  await ok(['publish', '--file', writeInHome('events.jsonl', input)]);
  const rules = specs.flatMap((spec, index) => ['--decode', `line.n${index}=${spec}`]);
  const events = await json(['tail', '--from', 'beginning', '--no-follow', '--registry', registry, ...rules]);
  expect(events.map((event) => event.evtundecoded ?? event.data)).toEqual(specs.map(() => data));
});
