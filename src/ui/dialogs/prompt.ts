import type { Dashboard } from '../dashboard-state.js';
import { type Fact, factLines } from '../panes/facts.js';
import { explain } from '../status-message.js';
import { candidateLine, candidatesFor, completed } from './completion.js';
import { TextField } from './text-field.js';

const MAX_HISTORY = 50;

export interface PromptSpec<Value> {
  title: string;
  /** Names the input history that this prompt uses. */
  kind: string;
  text?: string;
  /** Parses the text after every key press. A thrown error is shown to the operator. */
  read(text: string): Value;
  facts?(value: Value): Fact[];
  /** The word that is being typed, and the values that completion offers for it. */
  words?(text: string): { word: string; known: readonly string[] };
}

/** Asks for one line of text, which cannot be accepted while it is invalid. */
export function prompt<Value>(dashboard: Dashboard, spec: PromptSpec<Value>): Promise<Value | undefined> {
  const { style, histories } = dashboard;
  const field = new TextField(spec.text ?? '');
  const history = histories.get(spec.kind) ?? [];
  let recalled = history.at(-1) === field.text ? history.length - 1 : history.length;
  const completion = () => {
    const { word = '', known = [] } = spec.words?.(field.text) ?? {};
    return { word, candidates: candidatesFor(word, known) };
  };
  const facts = (): Fact[] => {
    try {
      const value = spec.read(field.text);
      return spec.facts?.(value) ?? [];
    } catch (error) {
      return [['Not yet', field.text !== '' && style.yellow(explain(error))]];
    }
  };
  return dashboard.ask<Value>((answer) => ({
    draw: ({ width }) => ({
      title: spec.title,
      lines: [
        `${style.cyan('>')} ${field.lines(width - 2, 1, true)[0]}`,
        ...(spec.words ? [`  ${candidateLine(completion().candidates, style)}`] : []),
        ...factLines(facts(), width, style),
      ],
    }),
    insert: (text) => field.insert(text),
    actions: () => ({
      ...field.actions(),
      accept() {
        const value = spec.read(field.text);
        const others = history.filter((text) => text !== field.text);
        if (field.text !== '') histories.set(spec.kind, [...others, field.text].slice(-MAX_HISTORY));
        answer(value);
      },
      complete:
        spec.words &&
        (() => {
          const { word, candidates } = completion();
          field.set(field.text.slice(0, field.text.length - word.length) + completed(word, candidates));
        }),
      recall:
        history.length > 0 &&
        ((key) => {
          recalled = Math.max(0, Math.min(recalled + (key === 'up' ? -1 : 1), history.length));
          field.set(history[recalled] ?? '');
        }),
      cancel: () => answer(),
    }),
  }));
}
