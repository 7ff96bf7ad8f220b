import { expect, it } from 'vitest';
import { buildProgram } from '../../src/commands/program.js';

const cell = (text: string) => text.replaceAll('|', '\\|');
const EXITS = [
  'Done',
  'Failed, wholly or in part',
  'Bad usage or input',
  'Unreachable or not allowed',
  'Timed out',
  'Version conflict',
];

function flagTable({ options }) {
  const rows = options
    .filter(({ hidden }) => !hidden)
    .map(({ flags, description }) => `| \`${cell(flags)}\` | ${cell(description)} |`);
  return rows.length === 0 ? [] : [['| Flag | |', '|---|---|', ...rows].join('\n')];
}

function sections(verb, path: string) {
  const name = `${path} ${verb.name()}`;
  if (verb.commands.length > 0) return verb.commands.flatMap((inner) => sections(inner, name));
  const parameters = verb.registeredArguments.map((parameter) => {
    const word = `${parameter.name().toUpperCase()}${parameter.variadic ? '...' : ''}`;
    return parameter.required ? ` ${word}` : ` [${word}]`;
  });
  return [
    `## ${name}`,
    `\`${name}${parameters.join('')}\`: ${verb.description()}.`,
    ...flagTable(verb),
    ['```sh', ...verb.exampleLines, '```'].join('\n'),
  ];
}

it('has a command reference that is generated from the code', async () => {
  const { program } = await buildProgram();
  const page = [
    '# Commands',
    'Generated from the code by `npm run docs`. For the keys of the dashboard, see [The dashboard](../guides/dashboard.md).',
    `Data goes to stdout; remarks, previews and progress go to stderr. \`-o json\` prints one object a line, and a failure as
\`{error, kind, hint}\` on stderr. A command that asks first changes nothing without a terminal or \`--yes\`, and exits 2.`,
    `| Exit code | |\n|---|---|\n${EXITS.map((meaning, code) => `| ${code} | ${meaning} |`).join('\n')}`,
    'These flags go before or after any verb:',
    ...flagTable(program),
    ...program
      .createHelp()
      .visibleCommands(program)
      .filter((verb) => verb.name() !== 'help')
      .flatMap((verb) => sections(verb, 'evt')),
  ];
  await expect(`${page.join('\n\n')}\n`).toMatchFileSnapshot('../../docs/reference/commands.md');
});
