/**
 * An application's event types and their data. Declare them once, and `$`, `on` and `send` check names and payloads:
 *
 *     declare module 'evt-ops' {
 *       interface Events { 'Order.created': Order }
 *     }
 */
// biome-ignore lint/suspicious/noEmptyInterface: applications add to it
export interface Events {}

export type EventType = keyof Events & string;

/** Resolves to `Checked` if the application has declared its `Events`, and otherwise to `Loose`. */
export type IfDeclared<Checked, Loose> = [EventType] extends [never] ? Loose : Checked;

declare const NAME: unique symbol;

/** The type of `$.Order.created` and `$.Order['*']`. Converting one to a string gives its dotted name. */
export interface EventName<Name extends string = string> {
  readonly [NAME]: Name;
}

/** A type or a pattern, from `$` or as text. */
export type Named<Name extends string = string> = EventName<Name> | Name;

type Head<Name> = Name extends `${infer First}.${string}` ? First : Name & string;
type Below<Name, First extends string> = Name extends `${First}.${infer Rest}` ? Rest : never;
type Deeper<Name> = Name extends `${string}.${infer Rest}` ? Rest : never;
type Suffixes<Name> = [Name] extends [never] ? never : Name | Suffixes<Deeper<Name>>;
type Branch<Name extends string, Rest> = EventName<Name> & Tree<`${Name}.`, Rest>;

type Tree<Prefix extends string, Rest> = [Rest] extends [never]
  ? unknown
  : { readonly [First in Head<Rest>]: Branch<`${Prefix}${First}`, Below<Rest, First>> } & {
      readonly '*': Branch<`${Prefix}*`, Deeper<Rest>>;
      readonly '+': Branch<`${Prefix}+`, Deeper<Rest>>;
      readonly '**': Branch<`${Prefix}**`, Suffixes<Deeper<Rest>>>;
      readonly '>': EventName<`${Prefix}>`>;
    };

type Glob<Pattern> = Pattern extends `${infer First}.${infer Rest}`
  ? First extends '**'
    ? Glob<Rest> | `${string}.${Glob<Rest>}`
    : `${Glob<First>}.${Glob<Rest>}`
  : Pattern extends '*' | '**' | '+' | '>'
    ? string
    : Pattern & string;

/** The declared types that a pattern may match. */
export type TypesOf<Pattern> = Extract<EventType, Glob<Pattern extends `$.${infer Plain}` ? Plain : Pattern>>;

/** Makes a pattern that matches no declared type a compile error. */
export type Matching<Pattern> = Pattern extends unknown
  ? [TypesOf<Pattern>] extends [never]
    ? never
    : Pattern
  : never;

function nameAt(path: string): object {
  return new Proxy(Object.assign(Object.create(null), { name: path }), {
    get(_, segment) {
      if (typeof segment === 'string') return nameAt(path === '' ? segment : `${path}.${segment}`);
      return segment === Symbol.toPrimitive ? () => path || '*' : undefined;
    },
  });
}

/** Names types and patterns: `$.Order.created`, `$.Order['*']`. */
// biome-ignore lint/suspicious/noExplicitAny: an index signature would make every step possibly undefined
export const $ = nameAt('') as IfDeclared<Tree<'', EventType>, any>;
