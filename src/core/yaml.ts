import { isUtf8 } from 'node:buffer';
import type { Document } from 'yaml';
import { invalid, messageOf, quoted } from './errors.js';
import { markLength } from './json/compact.js';
import type { Path } from './json/navigate.js';
import { RawJson, stringifyJson } from './json/values.js';

export const MAX_YAML_BYTES = 1024 * 1024;

type Yaml = typeof import('yaml');

export interface YamlFile {
  /** The parsed data, or null for an empty file. Integers too large for a number are bigints. */
  value: unknown;
  /** Locates `path`, or else its nearest ancestor, in the form `evt.yaml, line 3`. */
  placeOf(path: Path): string;
  /** The value at `path` as JSON, with its numbers and key order as they were written. */
  jsonAt(path: Path): string | undefined;
}

/** Reads one YAML or JSON document. `name` identifies the document in error messages. */
export async function readYaml(bytes: Buffer, name: string): Promise<YamlFile> {
  const text = textOf(bytes, name);
  const yaml = await import('yaml');
  const lines = new yaml.LineCounter();
  const at = (offset: number) => `${name}, line ${lines.linePos(offset).line}`;
  const options = { lineCounter: lines, intAsBigInt: true, merge: true, prettyErrors: false, uniqueKeys: false };
  const document = yaml.parseDocument(text, { ...options, logLevel: 'error' });
  const [problem] = [...document.errors, ...document.warnings];
  if (problem) {
    const message = problem.code === 'MULTIPLE_DOCS' ? 'A second document starts here' : problem.message;
    const line = text.split('\n')[lines.linePos(problem.pos[0]).line - 1] ?? '';
    const isAlias = /alias/i.test(message) && text.includes('*');
    const hint = isAlias ? QUOTE_PATTERNS : LINE_HINTS.find(([form]) => form.test(line))?.[1];
    throw invalid(`Invalid YAML: ${message}`, hint).at(at(problem.pos[0]));
  }
  checkNodes(yaml, document, at);
  const lineOf = (path: Path) => lines.linePos(offsetOf(yaml, document, path)).line;
  let exact: unknown;
  return {
    value: plainValue(document, name),
    placeOf: (path) => `${name}, line ${lineOf(path)}`,
    jsonAt(path) {
      exact ??= exactValue(yaml, document);
      const found = path.reduce((node, step) => childOf(node, step), exact);
      return found === undefined ? undefined : jsonOf(found);
    },
  };
}

const QUOTE_PATTERNS = `Put text that starts with * in quotes, as in '*.created'.`;
/** Likely causes of a syntax error, which the parser's own message does not name. */
const LINE_HINTS: [form: RegExp, hint: string][] = [
  [/\u00a0/, 'The line has a no-break space, U+00A0, as text from a web page often does. Type its spaces again.'],
  [/^```/, 'Remove the lines of backticks around the file.'],
  [/[:-] +@/, 'Put text that starts with @ in quotes.'],
];

function textOf(bytes: Buffer, name: string): string {
  if (bytes.length > MAX_YAML_BYTES) throw invalid(`${name} is over the limit of 1 MiB`);
  try {
    const start = markLength(bytes);
    if (!isUtf8(bytes)) throw new Error('the text is not UTF-8');
    return bytes.toString('utf8', start).replace(/\r\n?/g, '\n');
  } catch (error) {
    throw invalid(messageOf(error)).at(name);
  }
}

/** Rejects repeated keys and bad aliases. The library's own checks are slow and give no line for an alias. */
function checkNodes(yaml: Yaml, document: Document, at: (offset: number) => string): void {
  const anchors = new Map<string, unknown>();
  yaml.visit(document, {
    Node(_, node, ancestors) {
      const refuse = (message: string, hint?: string, where: { range?: number[] | null } = node) =>
        invalid(message, hint).at(at(where.range?.[0] ?? 0));
      if (yaml.isAlias(node)) {
        if (!anchors.has(node.source)) throw refuse(`YAML reads *${node.source} as an alias`, QUOTE_PATTERNS);
        if (ancestors.includes(anchors.get(node.source) as never)) throw refuse(`*${node.source} contains itself`);
      } else if (node.anchor) anchors.set(node.anchor, node);
      if (!yaml.isMap(node)) return;
      const seen = new Set<string>();
      for (const { key } of node.items) {
        if (!yaml.isScalar(key) || typeof key.value === 'symbol') continue;
        if (seen.has(String(key.value))) throw refuse(`${quoted(String(key.value))} is given twice`, undefined, key);
        seen.add(String(key.value));
      }
    },
  });
}

function plainValue(document: Document, name: string): unknown {
  const narrow = (_: unknown, value: unknown) =>
    typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value;
  try {
    return document.toJS({ reviver: narrow, maxAliasCount: 10_000 });
  } catch (error) {
    throw invalid(`Invalid YAML: ${messageOf(error)}`).at(name);
  }
}

function offsetOf(yaml: Yaml, document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    if (yaml.isAlias(node)) node = node.resolve(document);
    const pair = yaml.isMap(node) ? node.items.find(({ key }) => String(key) === String(step)) : undefined;
    const start = yaml.isSeq(node) ? node.items[Number(step)] : pair?.key;
    if (!yaml.isNode(start)) break;
    offset = start.range?.[0] ?? offset;
    node = pair ? pair.value : start;
  }
  return offset;
}

const JSON_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?$/i;

function exactValue(yaml: Yaml, document: Document): unknown {
  const copy = document.clone();
  yaml.visit(copy, {
    Scalar(role, node) {
      if (role === 'key') {
        if (typeof node.value !== 'symbol') node.value = String(node.value);
      } else if (typeof node.value === 'number' && JSON_NUMBER.test(node.source ?? ''))
        node.value = new RawJson(node.source as string);
    },
  });
  return copy.toJS({ mapAsMap: true, maxAliasCount: 10_000 });
}

function childOf(node: unknown, step: string | number): unknown {
  return node instanceof Map ? node.get(String(step)) : Array.isArray(node) ? node[Number(step)] : undefined;
}

function jsonOf(value: unknown): string {
  if (value instanceof RawJson) return value.text;
  if (Array.isArray(value)) return `[${value.map(jsonOf).join(',')}]`;
  if (!(value instanceof Map)) return stringifyJson(value) ?? 'null';
  return `{${[...value].map(([key, member]) => `${JSON.stringify(String(key))}:${jsonOf(member)}`).join(',')}}`;
}
