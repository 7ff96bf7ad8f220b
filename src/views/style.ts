export type Paint = (text: string) => string;

const CODES = {
  bold: [1, 22],
  dim: [2, 22],
  inverse: [7, 27],
  red: [31, 39],
  green: [32, 39],
  yellow: [33, 39],
  blue: [34, 39],
  magenta: [35, 39],
  cyan: [36, 39],
} as const;

/** Styles use only the terminal's own palette, which suits both dark and light backgrounds. */
export type Style = Record<keyof typeof CODES, Paint>;

export function styleOf(colour: boolean): Style {
  const paints = Object.entries(CODES).map(([name, [on, off]]) => [
    name,
    (text: string) => (colour && text ? `\x1b[${on}m${text}\x1b[${off}m` : text),
  ]);
  return Object.fromEntries(paints) as Style;
}

export function wantsColour(isTerminal: boolean, env = process.env): boolean {
  if (env.NO_COLOR) return false;
  return env.FORCE_COLOR ? env.FORCE_COLOR !== '0' : isTerminal && env.TERM !== 'dumb';
}

/** Picks one colour for all types with the same first segment, such as `Order.*`. Red is reserved for errors. */
export function paintOfType(style: Style, type: string): Paint {
  const paints = [style.cyan, style.magenta, style.green, style.blue, style.yellow];
  let hash = 0;
  for (const character of type.slice(0, 64).split('.', 1)[0] as string)
    hash = (hash * 31 + character.charCodeAt(0)) % 1_000_003;
  return paints[hash % paints.length] as Paint;
}
