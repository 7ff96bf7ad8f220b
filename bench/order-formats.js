// The data of the benchmark's events in three body formats, read and written with the libraries that evt uses.
import { gunzipSync, gzipSync } from 'node:zlib';

export const PROTO = `syntax = "proto3";
message Item { string sku = 1; int32 quantity = 2; }
message Order { string customerId = 1; double total = 2; string status = 3; string city = 4; repeated Item items = 5; string note = 6; }`;

const record = (name, fields) => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
});
export const AVRO = record('Order', {
  customerId: 'string',
  total: 'double',
  status: 'string',
  city: 'string',
  items: { type: 'array', items: record('Item', { sku: 'string', quantity: 'int' }) },
  note: ['null', 'string'],
});

export const FORMATS = {
  gzip: async () => ({
    encode: (data) => gzipSync(JSON.stringify(data)),
    decode: (body) => JSON.parse(gunzipSync(body)),
  }),
  async Avro() {
    const type = (await import('avsc')).default.Type.forSchema(AVRO);
    return { encode: (data) => type.toBuffer({ note: null, ...data }), decode: (body) => type.fromBuffer(body) };
  },
  async protobuf() {
    const type = (await import('protobufjs')).default.parse(PROTO).root.lookupType('Order');
    return { encode: (data) => Buffer.from(type.encode(data).finish()), decode: (body) => type.decode(body) };
  },
};
