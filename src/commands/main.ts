import { CommanderError } from 'commander';
import { buildProgram, version } from './program.js';
import { Context, type GlobalFlags } from './runtime/context.js';
import { report } from './runtime/exit.js';

async function run(typed: string[]): Promise<number> {
  let context: Context | undefined;
  let flags: GlobalFlags & { version?: boolean } = {};
  let exitCode: number;
  try {
    const { program, argv } = await buildProgram(typed);
    flags = program.opts();
    context = new Context(flags);
    program.context = context;
    if (flags.version) await context.io.result({ version: version() }, version());
    else await program.parseAsync(argv, { from: 'user' });
    exitCode = context.exitCode;
  } catch (error) {
    context ??= new Context(flags);
    // Commander throws after it has printed help, with a code that says whether help was asked for.
    exitCode = error instanceof CommanderError ? error.exitCode && 2 : report(error, context.io);
    exitCode = context.failureExitCode ?? exitCode;
  }
  const { io } = context;
  await context.close().catch((error: unknown) => {
    exitCode ||= report(error, io);
  });
  await context.flush();
  return exitCode;
}

// A handler's module or a pipe that is still open must not keep a finished command alive.
void run(process.argv.slice(2)).then((exitCode) => process.exit(exitCode));
