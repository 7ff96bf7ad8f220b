import type { Style } from '../../views/style.js';
import type { TargetConnection } from '../live/connection.js';
import { explain } from '../status-message.js';
import type { View } from '../view.js';
import { emptyStateLines } from './empty-state.js';

export function connectingView(where: string, style: Style, connection: TargetConnection): View {
  return {
    draw: ({ width }) => ({
      title: 'Connecting',
      lines: emptyStateLines(
        [
          '',
          `Waiting for ${where}.`,
          connection.problem ? style.yellow(`${explain(connection.problem)}; trying again`) : '',
        ],
        width,
      ),
    }),
    actions: () => ({}),
  };
}
