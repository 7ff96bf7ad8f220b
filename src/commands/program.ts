import { Option } from 'commander';
import { invalid } from '../core/errors.js';
import { Verb } from './runtime/verb.js';
import { VERB_GROUPS } from './verbs.js';

declare const EVT_VERSION: string;

const BARE_VERB = 'dashboard';

/** Builds the command tree with only the command that `argv` names, or with every command if that name is unknown. */
export async function buildProgram(argv: string[] = ['--help']): Promise<{ program: Verb; argv: string[] }> {
  const program = new Verb('evt')
    .description('See what flows through an event system, see what is stuck, and fix it without losing an event.')
    .addOption(
      new Option('--url <url>', 'the broker (default: EVT_URL, the current context, or the embedded store)'),
      true,
    )
    .addOption(new Option('--context <name>', 'use the broker that is saved under this name'), true)
    .option('--read-only', 'refuse every write')
    .option('-y, --yes', 'go ahead without asking')
    .addOption(
      new Option(
        '-o, --output <format>',
        'json prints one object a line, data only payloads, and message a recording',
      ).choices(['pretty', 'json', 'data', 'message']),
    )
    .addOption(
      new Option(
        '--decode <[pattern=]decoder>',
        'read bodies as proto:FILE#Name, avro:FILE, msgpack, cbor, exec:COMMAND or none',
      ).argParser((rule, earlier: string[] = []) => [...new Set([...earlier, rule])]),
      true,
    )
    .option('--registry <url>', "the schema registry for bodies in Confluent's framing")
    .option('--reveal', 'show passwords, tokens and other masked values')
    .option('-V, --version', 'print the version')
    .helpOption('-h, --help', 'show help, with examples')
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() })
    .configureOutput({
      outputError(message) {
        const [problem = '', ...advice] = message
          .trim()
          .replace(/^error: /, '')
          .split('\n');
        throw invalid(
          problem.replace(/^./, (first) => first.toUpperCase()),
          advice.join(' ').replace(/^\((.*)\)$/, '$1') || 'Add --help to see how it is used.',
        );
      },
    })
    .exitOverride()
    .examples(
      'evt demo',
      `evt tail 'Order.*'`,
      `evt publish Order.created --data '{"total":42}'`,
      'evt dlq replay billing',
    );
  for (const flag of ['url', 'context'] as const)
    program.on(`option:${flag}`, (value: string) => {
      const given: string[] = program.getOptionValue(`${flag}s`) ?? [];
      program.setOptionValue(`${flag}s`, [...new Set([...given, value])]);
    });
  const { operands, unknown } = program.parseOptions(argv);
  const isBare = operands.length + unknown.length === 0;
  const [name = ''] = isBare ? [BARE_VERB] : operands;
  const isKnown = Object.values(VERB_GROUPS).some((verbs) => Object.hasOwn(verbs, name));
  for (const [heading, verbs] of Object.entries(VERB_GROUPS)) {
    program.commandsGroup(`${heading}:`);
    for (const [verb, load] of Object.entries(verbs)) if (!isKnown || verb === name) (await load()).define(program);
  }
  program.helpCommand('help [command]', 'show help for a command');
  return { program, argv: isBare ? [...argv, BARE_VERB] : argv };
}

export function version(): string {
  return EVT_VERSION;
}
