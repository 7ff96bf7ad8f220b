import { describe } from 'vitest';
import { allExcept, capabilityContract } from '../../contract/capabilities.js';
import { brokerContract } from '../../contract/index.js';
import { open } from '../../support/broker.js';

describe('the embedded broker in a file', () => brokerContract(() => open()));
describe('the embedded broker in memory', () => brokerContract(() => open('memory:')));
describe('the capabilities of the embedded broker', () =>
  capabilityContract('Embedded', allExcept('dlq take'), () => open()));
