import type { BrokerClient, BrokerHealth } from "../residency/broker-client.js";
import { ownHomes } from "./entries/homes.js";
import type { OperatorPolicy } from "./entries/operator-policy.js";

export interface BrokerCheck extends Omit<BrokerHealth, "conflicts"> {
  /** The secrets to which this server and the broker give different homes. */
  readonly disagreements: readonly { readonly message: string; readonly isCertain: boolean }[];
}

/** Tries each broker's link, and compares its homes with this server's. Reads no secret. */
export async function checkBrokers(client: BrokerClient, operator: OperatorPolicy): Promise<BrokerCheck[]> {
  const homes = ownHomes(operator);
  const stated = homes.map(({ match, provider, region }) => ({ match, provider, region }));
  return (await client.check(stated)).map(({ conflicts, ...health }) => ({
    ...health,
    disagreements: conflicts.flatMap(({ index, region, by_rule }) => {
      const own = homes[index];
      if (!own) return [];
      const message = `The home of \`${own.match}\` is '${own.region}' here, by ${own.source}, but '${region}' there.`;
      return { message, isCertain: by_rule || !own.isLocalEntry };
    }),
  }));
}
