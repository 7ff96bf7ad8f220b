import { flagOf, parseSettings, SETTING_RULES, type Settings } from '../../core/subscriptions/settings.js';
import type { Verb } from '../runtime/verb.js';

export function withSettingFlags(verb: Verb): Verb {
  for (const [, { name, placeholder, about, builtIn, format }] of SETTING_RULES) {
    if (placeholder === '')
      verb.option(`--${flagOf(name)}`, about).option(`--no-${flagOf(name)}`, `switch --${flagOf(name)} off`);
    else verb.option(`--${flagOf(name)} <${placeholder}>`, `${about} (default: ${format(builtIn)})`);
  }
  return verb;
}

export function settingsOf(flags: object): Partial<Settings> {
  return parseSettings(flags, (name) => `--${flagOf(name)}`);
}
