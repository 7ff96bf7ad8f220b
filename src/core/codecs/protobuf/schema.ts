import type { INamespace, NamespaceBase, Root, Type } from 'protobufjs';
import { EvtError, invalid, messageOf } from '../../errors.js';

type Library = typeof import('protobufjs');

export interface ProtoSource {
  name: string;
  text: string;
}

/** Finds the file that an import names. `importer` is the name of the file that has the import. */
export type ImportFinder = (path: string, importer: string) => ProtoSource | undefined;

export interface ProtoSchema {
  root: Root;
  /** The outermost messages of the main file, in the order in which they are written. */
  messages: Type[];
}

interface FileDescriptor {
  name: string;
  package: string;
  dependency: string[];
  messageType: { name: string }[];
}

async function loadLibrary(): Promise<Library> {
  return (await import('protobufjs')).default;
}

/** Returns the definitions of a well-known file. descriptor.proto is imported by every file that defines options. */
async function builtInFile(path: string): Promise<INamespace | null> {
  if (path !== 'google/protobuf/descriptor.proto') return (await loadLibrary()).common.get(path);
  const { FileDescriptorSet } = (await import('protobufjs/ext/descriptor.js')).default;
  return { nested: { google: FileDescriptorSet.root.get('google')?.toJSON() as INamespace } };
}

function isMessage(object: object): object is Type {
  return 'oneofsArray' in object;
}

export function messagesIn(parent: NamespaceBase): Type[] {
  return parent.nestedArray.filter(isMessage);
}

/** Lists the messages at every depth. */
export function allMessages(parent: NamespaceBase): Type[] {
  return parent.nestedArray.flatMap((child) => [
    ...(isMessage(child) ? [child] : []),
    ...('nestedArray' in child ? allMessages(child as NamespaceBase) : []),
  ]);
}

function explained<Result>(name: string, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    throw error instanceof EvtError ? error : invalid(`${name} is not a valid protobuf schema: ${messageOf(error)}`);
  }
}

/** Parses `.proto` text with all that it imports. The well-known types need no file. */
export async function parseProto(
  main: ProtoSource,
  findImport: ImportFinder,
  missingHint?: string,
): Promise<ProtoSchema> {
  const library = await loadLibrary();
  const root = new library.Root();
  const seen = new Set([main.name]);

  async function addImport(path: string, importer: string, isWeak: boolean): Promise<void> {
    const builtIn = await builtInFile(path);
    const source = builtIn ? { name: path, text: '' } : findImport(path, importer);
    if (!source && !isWeak) throw invalid(`Cannot find ${path}, which ${importer} imports`, missingHint);
    if (!source || seen.has(source.name)) return;
    seen.add(source.name);
    if (builtIn) root.addJSON(builtIn.nested ?? {});
    else await addImportsOf(source.name, parse(source));
  }

  const parse = ({ name, text }: ProtoSource) => explained(name, () => library.parse(text, root, { keepCase: true }));
  async function addImportsOf(
    name: string,
    { imports = [], weakImports = [] }: ReturnType<typeof parse>,
  ): Promise<void> {
    for (const path of [...imports, ...weakImports]) await addImport(path, name, weakImports.includes(path));
  }

  const parsed = parse(main);
  const messages = messagesIn(parsed.package ? root.define(parsed.package) : root);
  await addImportsOf(main.name, parsed);
  explained(main.name, () => root.resolveAll());
  return { root, messages };
}

/** Reads what `protoc --descriptor_set_out` or `buf build` writes. Its last file counts as the main one. */
export async function parseDescriptorSet(name: string, bytes: Buffer): Promise<ProtoSchema> {
  const library = await loadLibrary();
  const descriptor = (await import('protobufjs/ext/descriptor.js')).default;
  const set = explained(
    name,
    () => descriptor.FileDescriptorSet.decode(bytes) as unknown as { file: FileDescriptor[] },
  );
  const main = set.file.at(-1);
  const names = new Set(set.file.map((file) => file.name));
  for (const file of [...set.file]) {
    for (const path of file.dependency.filter((path) => !names.has(path))) {
      const builtIn = await builtInFile(path);
      if (!builtIn)
        throw invalid(`${name} lacks ${path}, which ${file.name} imports`, 'Run protoc with --include_imports.');
      names.add(path);
      set.file.unshift(...(library.Root.fromJSON(builtIn).toDescriptor('proto3').file as FileDescriptor[]));
    }
  }
  const root = explained(name, () => library.Root.fromDescriptor(set, { keepCase: true }));
  return { root, messages: main?.messageType.map((type) => root.lookupType(`${main.package}.${type.name}`)) ?? [] };
}
