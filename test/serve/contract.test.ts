import { describe } from 'vitest';
import { allExcept, capabilityContract } from '../contract/capabilities.js';
import { brokerContract } from '../contract/index.js';
import { serving } from './support.js';

describe('a broker behind evt serve', () => brokerContract(async () => (await serving()).as('operate')));
describe('the capabilities of evt serve', () =>
  capabilityContract('evt serve', allExcept('dlq take', 'backup'), async () => (await serving()).as('operate')));
