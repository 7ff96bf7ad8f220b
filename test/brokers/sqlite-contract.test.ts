import { describe } from 'vitest';
import { brokerContract } from '../contract/index.js';
import { open } from '../support/broker.js';

describe('the embedded broker in a file', () => brokerContract(() => open()));
describe('the embedded broker in memory', () => brokerContract(() => open('memory:')));
