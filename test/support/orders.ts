// Bodies in several formats. The protobuf bytes are written by hand, so they do not depend on evt's codec.
import { writeInHome } from './files.js';

export const CHF = "data.currency = 'CHF'";

export const orderJson = (n: number, currency = 'CHF') => `{"n":${n},"currency":"${currency}"}`;

/** With `n` below 128 these bytes are also valid text, and from 128 to 16,383 they are not. */
export function orderProto(n: number, currency = 'CHF') {
  const varint = n < 128 ? [n] : [(n & 127) | 128, n >> 7];
  return Buffer.from([0x08, ...varint, 0x12, currency.length, ...Buffer.from(currency)]);
}

/** Writes the schema of `orderProto`, and returns the flag that names it. */
export function decodeOrders() {
  const schema = 'syntax = "proto3"; package shop; message Order { int32 n = 1; string currency = 2; }';
  return ['--decode', `proto:${writeInHome('order.proto', schema)}#shop.Order`];
}

/** Returns the environment for an editor that changes francs to euros. */
export function euroEditor() {
  const script = `const fs = require('fs'), file = process.argv[2];
    fs.writeFileSync(file, fs.readFileSync(file, 'utf8').replace('"CHF"', '"EUR"'));`;
  return { env: { VISUAL: `"${process.execPath}" "${writeInHome('editor.cjs', script)}"` } };
}

/** Returns the `n` of each event or dead letter, which is undefined if its body was not decoded. */
export const numbersIn = (records) => records.map((record) => (record.event ?? record).data?.n);
