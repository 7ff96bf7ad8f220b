// Draws a terminal emulator's screen as SVG. Every run of text is placed on the grid, so any monospace font will do.
const CELL = { width: 8.4, height: 18 };
const MARGIN = 14;

export const THEMES = {
  dark: {
    background: '#14171f',
    foreground: '#d7dce5',
    palette: ['#14171f', '#ff7b80', '#8fd694', '#f2cc72', '#7cb3ff', '#d5a3f5', '#6fd3de', '#d7dce5'],
  },
  light: {
    background: '#ffffff',
    foreground: '#22262e',
    palette: ['#22262e', '#c4262e', '#1a7f37', '#946300', '#0b5fd0', '#8240c9', '#0d7a87', '#ffffff'],
  },
};

/** Box lines are drawn as paths, so that they join up in any font. Coordinates are half cells from the top left. */
const STROKES = {
  '─': 'M0 1H2',
  '━': 'M0 1H2',
  '│': 'M1 0V2',
  '┃': 'M1 0V2',
  '╭': 'M2 1Q1 1 1 1.5V2',
  '╮': 'M0 1Q1 1 1 1.5V2',
  '╰': 'M1 0V.5Q1 1 2 1',
  '╯': 'M1 0V.5Q1 1 0 1',
  '┏': 'M2 1H1V2',
  '┓': 'M0 1H1V2',
  '┗': 'M1 0V1H2',
  '┛': 'M1 0V1H0',
  '├': 'M1 0V2M1 1H2',
  '└': 'M1 0V1H2',
};
const HEAVY = '━┃┏┓┗┛';
const BARS = '▁▂▃▄▅▆▇█';

const round = (number) => Number(number.toFixed(2));
const escaped = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
const kindOf = (text) => (Object.hasOwn(STROKES, text) || BARS.includes(text) || text > '~' ? text : 'text');

/** Splits a line into runs of neighbouring cells that share a style. */
function runsOf(line, { foreground, palette }) {
  const runs = [];
  for (let column = 0; column < line.length; column++) {
    const cell = line.getCell(column);
    const text = cell.getChars() || ' ';
    const colour = cell.isFgDefault() ? foreground : palette[cell.getFgColor() % 8];
    const look = {
      colour,
      bold: !!cell.isBold(),
      dim: !!cell.isDim(),
      inverse: !!cell.isInverse(),
      kind: kindOf(text),
    };
    const key = JSON.stringify(look);
    const last = runs.at(-1);
    if (last?.key === key && ['text', '─', '━'].includes(look.kind)) last.text += text;
    else runs.push({ ...look, key, column, text });
  }
  return runs;
}

function shapeOf({ colour, bold, dim, inverse, kind, column, text }, row, theme) {
  const [x, y] = [round(column * CELL.width), row * CELL.height];
  const width = round([...text].length * CELL.width);
  const ink = inverse ? theme.background : colour;
  const faint = dim ? ' opacity=".55"' : '';
  const back = inverse
    ? `<rect x="${x}" y="${y}" width="${width + 0.5}" height="${CELL.height}" fill="${colour}"/>`
    : '';
  if (Object.hasOwn(STROKES, kind)) {
    const [across, down] = [(half) => round(x + (half * width) / 2), (half) => y + (half * CELL.height) / 2];
    const path = STROKES[kind].replace(/([MQHV])([^A-Z]+)/g, (_, verb, numbers) => {
      const places = numbers.split(' ').map((half, at) => (verb === 'V' || at % 2 ? down(half) : across(half)));
      return verb + places.join(' ');
    });
    return `${back}<path d="${path}" fill="none" stroke="${ink}" stroke-width="${HEAVY.includes(kind) ? 2 : 1}"${faint}/>`;
  }
  if (BARS.includes(kind)) {
    const height = (BARS.indexOf(kind) + 1) * 1.75;
    return `${back}<rect x="${x}" y="${y + 16 - height}" width="${CELL.width - 1}" height="${height}" fill="${ink}"${faint}/>`;
  }
  const words = [...text.matchAll(/\S+(?: \S+)*/g)].map(({ 0: word, index }) => {
    const place = `x="${round(x + index * CELL.width)}" y="${y + 13.5}" textLength="${round(word.length * CELL.width)}"`;
    return `<text ${place} fill="${ink}"${bold ? ' font-weight="bold"' : ''}${faint}>${escaped(word)}</text>`;
  });
  return back + words.join('');
}

export function screenSvg(emulator, theme = THEMES.dark) {
  const { active } = emulator.buffer;
  const [width, height] = [round(emulator.cols * CELL.width + 2 * MARGIN), emulator.rows * CELL.height + 2 * MARGIN];
  const rows = Array.from({ length: emulator.rows }, (_, row) =>
    runsOf(active.getLine(active.baseY + row), theme)
      .map((run) => shapeOf(run, row, theme))
      .join(''),
  );
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" height="${height}" role="img">
<title>The evt dashboard</title>
<rect width="100%" height="100%" rx="10" fill="${theme.background}"/>
<g transform="translate(${MARGIN} ${MARGIN})" font-family="'DejaVu Sans Mono', Menlo, Consolas, monospace" font-size="14">
${rows.join('\n')}
</g>
</svg>
`;
}
