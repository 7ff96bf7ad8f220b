import type { Desk } from '../desk.js';
import type { Link } from '../live/link.js';
import { explain } from '../message.js';
import type { View } from '../view.js';
import { remarkLines } from './remark.js';

export function connectingView({ style, where }: Desk, link: Link): View {
  return {
    draw: ({ width }) => ({
      title: 'Connecting',
      lines: remarkLines(
        ['', `Waiting for ${where}.`, link.problem ? style.yellow(`${explain(link.problem)}; trying again`) : ''],
        width,
      ),
    }),
    actions: () => ({}),
  };
}
