import { describe } from 'vitest';
import type { Broker } from '../../src/core/broker/broker.js';
import { deadLetterContract } from './dead-letters.js';
import { deliveryContract } from './delivery.js';
import { logContract } from './log.js';
import { portContract } from './port.js';
import { recordsContract } from './records.js';
import { subscriptionContract } from './subscriptions.js';
import { trackingContract } from './tracking.js';

/** Gives an empty broker that is closed when the test ends. */
export type Fresh = () => Promise<Broker>;

/** What every broker that holds evt's whole model must do. */
export function brokerContract(fresh: Fresh) {
  describe('the log', () => logContract(fresh));
  describe('subscriptions', () => subscriptionContract(fresh));
  describe('leases', () => portContract(fresh));
  describe('delivery', () => deliveryContract(fresh));
  describe('dead letters', () => deadLetterContract(fresh));
  describe('tracking', () => trackingContract(fresh));
  describe('records', () => recordsContract(fresh));
}
