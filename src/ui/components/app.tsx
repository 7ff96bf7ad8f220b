import { Box, useApp, useInput, usePaste } from 'ink';
import { useEffect, useState, useSyncExternalStore } from 'react';
import type { Desk } from '../desk.js';
import { Keyboard } from '../dispatch.js';
import type { Painter } from '../frame/painter.js';
import { keystrokes } from './keystrokes.js';
import { Lines, Pane } from './pane.js';

/** Stops the whole job, as the terminal would, and resolves once the shell has brought it back. */
function stopUntilContinued(): Promise<void> {
  process.kill(0, 'SIGTSTP');
  return new Promise((resolve) => setTimeout(resolve, 50));
}

/** Events never enter React: it is handed the finished rows, and only when one of them differs. */
export function App({ desk, painter }: { desk: Desk; painter: Painter }) {
  const { width, height, top, bottom, panes } = useSyncExternalStore(painter.subscribe, painter.current);
  const [keyboard] = useState(() => new Keyboard(desk));
  const { suspendTerminal } = useApp();
  useEffect(() => {
    desk.suspend = () => suspendTerminal(stopUntilContinued);
  }, [desk, suspendTerminal]);
  useInput((input, key) => {
    for (const name of keystrokes(input, key, desk.dialog?.insert !== undefined)) keyboard.press(name);
  });
  usePaste((text) => keyboard.paste(text));
  return (
    <Box width={width} height={height} flexDirection="column">
      <Lines lines={top} />
      <Box flexGrow={1} />
      <Lines lines={bottom} />
      {panes.map((pane) => (
        <Pane key={pane.name} {...pane} />
      ))}
    </Box>
  );
}
