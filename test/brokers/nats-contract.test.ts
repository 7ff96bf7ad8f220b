import { describe } from 'vitest';
import { brokerContract } from '../contract/index.js';
import { open } from '../support/broker.js';
import { freshNats, NATS_SERVER } from '../support/nats.js';

describe.skipIf(!NATS_SERVER)('NATS JetStream', () => brokerContract(async () => open(await freshNats())));
