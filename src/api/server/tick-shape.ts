import { executionAsyncResource } from "node:async_hooks";

const kept: object[] = [];

/**
 * Node makes an object for each `process.nextTick`, ten to a request. If a full collection finds none alive, V8 drops
 * their hidden class and never optimises making them again, which costs 3% of a resolve. So one is kept.
 */
export function keepTicksFast(): void {
  process.nextTick(() => kept.push(executionAsyncResource()));
}
