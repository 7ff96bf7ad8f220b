import { Box, Text } from 'ink';
import type { PlacedPane } from '../screen/frame.js';

/** Draws each row as one Ink `Text`, because a `Box` for each cell takes nearly twice as long. */
export function Lines({ lines }: { lines: string[] }) {
  return lines.map((line, row) => (
    <Text key={row} wrap="truncate">
      {line || ' '}
    </Text>
  ));
}

export function Pane({ left, top, width, height, edge, lines, focused, colour, dim }: PlacedPane) {
  return (
    <Box position="absolute" marginLeft={left} marginTop={top} width={width} height={height} flexDirection="column">
      <Text wrap="truncate">{edge}</Text>
      <Box
        height={height - 1}
        flexDirection="column"
        borderStyle={focused ? 'bold' : 'round'}
        borderTop={false}
        borderColor={colour}
        borderDimColor={dim}
      >
        <Lines lines={lines} />
      </Box>
    </Box>
  );
}
