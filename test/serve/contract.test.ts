import { describe } from 'vitest';
import { brokerContract } from '../contract/index.js';
import { serving } from './support.js';

describe('a broker behind evt serve', () => brokerContract(async () => (await serving()).as('operate')));
