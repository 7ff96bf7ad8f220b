import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, writeInHome } from './files.js';

const FILES = ['shop/order.proto', 'common/money.proto'];
const FOLDER = join(ROOT, 'test/fixtures/codecs');

/** Writes the shop's schema without its newer fields, and returns the path of order.proto. */
export function writeOlderProto(): string {
  const older = (name: string) => readFileSync(join(FOLDER, name), 'utf8').replace(/^.* newer_.*\n/gm, '');
  return FILES.map((name) => writeInHome(`older/${name}`, older(name)))[0];
}

/** Python that defines `protoc`, and imports the messages of the whole schema. */
export const PYTHON_PROTO = `import os, grpc_tools.protoc
def protoc(*words):
    assert grpc_tools.protoc.main(['protoc', '-I' + os.path.dirname(grpc_tools.__file__) + '/_proto', *words]) == 0
protoc('-I${FOLDER}', '--python_out=.', *${JSON.stringify(FILES)})
from shop.order_pb2 import Order, Numbers
from common.money_pb2 import Money
`;
