// npm run bench -- [SCENARIOS...] [--scale 0.1] [--runs 3] [--seed 1] [--generator PROGRAM]
// SCENARIOS are names of files in bench/scenarios. PROGRAM takes COUNT SEED PAD and prints events.
import { readdirSync } from 'node:fs';
import { cpus, totalmem } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { Bench } from './harness.js';

const option = (value) => ({ type: 'string', default: value });
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { scale: option('1'), runs: option('3'), seed: option('1'), generator: option('') },
});
const known = readdirSync(join(import.meta.dirname, 'scenarios')).map((file) => file.replace(/\.js$/, ''));
const unknown = positionals.find((name) => !known.includes(name));
if (unknown) throw new Error(`There is no scenario named ${unknown}. There are ${known.join(', ')}.`);

const bench = new Bench({
  ...values,
  scale: Number(values.scale),
  runs: Number(values.runs),
  seed: Number(values.seed),
});
process.on('exit', () => bench.close()).on('SIGINT', () => process.exit(130));
console.log(
  `${cpus().length} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.versions.node}`,
);
for (const name of positionals.length > 0 ? positionals : known) {
  console.log(`\n${name}\n\n| Work | evt | Against | Ratio | Target | |\n|---|--:|---|--:|--:|---|`);
  await (await import(`./scenarios/${name}.js`)).default(bench).catch((error) => {
    console.log(`Not measured: ${error.message}`);
    process.exitCode = 1;
  });
}
process.exit(process.exitCode || Number(bench.results.includes('**missed**')));
