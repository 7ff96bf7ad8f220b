import { Box, Text } from 'ink';
import type { PlacedPane } from '../screen/frame.js';

/** Each row is one Text, as a Box for each cell would take nearly twice as long to draw. */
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
