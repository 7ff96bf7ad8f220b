// Refuses filters that are valid CloudEvents SQL but cannot mean what was typed. Stored filters are not checked.
import { compileFilter } from './filter.js';
import { type Expression, nodesOf, parseFilter } from './parse.js';
import { syntaxError } from './tokens.js';
import { isNumeric } from './values.js';

/** The attributes of CloudEvents and of evt. Any other bare word may be text that has lost its quotes. */
const ATTRIBUTES = new Set(
  `data id source type specversion subject time datacontenttype dataschema data_base64
   correlationid causationid traceparent tracestate priority stream target`.split(/\s+/),
);
const UNQUOTED_DATE = /^\d{4}-\d\d-\d\d/;
const WORD = /^[^\s(),=<>!]+/;

type Mistake = [at: number, problem: string, hint: string];

/** A path into the headers or the message counts as data here, since it can hold any value. */
const attributeOf = (node: Expression) =>
  node.kind !== 'path' ? undefined : node.path.length > 1 ? 'data' : String(node.path[0]);
const textOf = (node: Expression) =>
  node.kind === 'literal' && typeof node.value === 'string' ? node.value : undefined;

/** Finds the likely mistake in each kind of expression. */
class Mistakes {
  /** The attributes that the filter tests with EXISTS, which shows that they are meant as attributes. */
  private readonly declared: Set<unknown>;

  constructor(
    private readonly source: string,
    nodes: Expression[],
  ) {
    this.declared = new Set(nodes.map((node) => node.kind === 'exists' && node.path[0]));
  }

  of(node: Expression): Mistake | undefined {
    switch (node.kind) {
      case 'compare':
        return this.comparison(node.left, node.right) ?? this.ordering(node.operator, node.left, node.right);
      case 'in':
        return node.options.map((option) => this.comparison(node.operand, option)).find(Boolean);
      case 'like':
        return this.wildcardInType(node.operand, node.pattern);
      case 'arithmetic':
        return node.operator === '-' ? this.hyphenInField(node.left, node.right) : undefined;
      default:
        return undefined;
    }
  }

  private isUnknownWord(node: Expression): boolean {
    const name = attributeOf(node);
    return name !== undefined && !ATTRIBUTES.has(name) && !this.declared.has(name);
  }

  private wordAt(at: number): string {
    return WORD.exec(this.source.slice(at, at + 80))?.[0] ?? '';
  }

  private comparison(left: Expression, right: Expression): Mistake | undefined {
    const word = this.wordAt(right.at);
    if (UNQUOTED_DATE.test(word)) return [right.at, 'a date without quotes is a subtraction', `Write '${word}'.`];
    let first = right;
    while (first.kind === 'arithmetic') first = first.left;
    if (left.kind !== 'literal' && this.isUnknownWord(first)) {
      const hint = `Write '${word}' for text, or data.${word} for a field. For an attribute, add: EXISTS ${attributeOf(first)} AND`;
      return [right.at, `${word} has no quotes`, hint];
    }
    const name = textOf(left);
    if (name !== undefined && right.kind === 'literal' && /^[\w.]+$/.test(name))
      return [left.at, 'a name in quotes is text, so both sides are constants', `Write ${name} without quotes.`];
    return this.wildcardInType(left, textOf(right));
  }

  private ordering(operator: string, left: Expression, right: Expression): Mistake | undefined {
    const [name = 'data', text] = [attributeOf(left), textOf(right)];
    if (!/^[<>]=?$/.test(operator) || ['data', 'time'].includes(name) || text === undefined || isNumeric(text))
      return undefined;
    const hint = `Use =, IN or LIKE. For a field of the payload, write data.${this.wordAt(left.at)}.`;
    return [right.at, `${operator} compares an attribute as a number, and this is not one`, hint];
  }

  private wildcardInType(operand: Expression, text: string | undefined): Mistake | undefined {
    if (attributeOf(operand) !== 'type' || !text?.includes('*')) return undefined;
    return [operand.at, '* is not a wildcard in a filter', `Write type LIKE '${text.replace(/\*+/g, '%')}'.`];
  }

  private hyphenInField(left: Expression, right: Expression): Mistake | undefined {
    const isJoined = /[\p{L}\p{N}_]-$/u.test(this.source.slice(Math.max(0, right.at - 2), right.at));
    if (!isJoined || attributeOf(left) !== 'data' || attributeOf(right) === undefined || attributeOf(right) === 'data')
      return undefined;
    const field = this.wordAt(left.at).replace(/\.([^.]*-[^.]*)/g, "['$1']");
    return [right.at - 1, 'this hyphen is read as a minus', `Write ${field}, or put spaces around a minus.`];
  }
}

/** Validates a filter as it was typed, and returns it. */
export function checkFilter(source: string): string {
  compileFilter(source);
  const nodes = nodesOf(parseFilter(source));
  const mistakes = new Mistakes(source, nodes);
  for (const node of nodes) {
    const mistake = mistakes.of(node);
    if (mistake) throw syntaxError(source, ...mistake);
  }
  return source;
}
