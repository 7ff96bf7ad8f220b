import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT } from './files.js';

/** Packs the built package once for the whole run, from a copy without scripts, so that nothing is built again. */
export default function pack({ provide }) {
  const folder = mkdtempSync(join(tmpdir(), 'evt-pack-'));
  const { scripts: _, ...manifest } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  for (const entry of manifest.files) cpSync(join(ROOT, entry), join(folder, entry), { recursive: true });
  writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
  provide('tarball', join(folder, execFileSync('npm', ['pack', '--silent'], { cwd: folder, encoding: 'utf8' }).trim()));
  return () => rmSync(folder, { recursive: true });
}
