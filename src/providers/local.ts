import type { Secret } from "../core/secret.js";
import { fieldsOf } from "./field.js";
import type { ProviderType, Session } from "./provider.js";
import { refuseVersion } from "./reference.js";

/** The part of the store's table of credentials that this provider reads. */
export interface CredentialSource {
  get(nameOrId: string): Promise<{ name: string; type: string; data: Secret; updated_at?: string } | undefined>;
}

/** The store finds a credential by its id too, which no grant, rule or entry for its name would see. */
export function ifNamed<Found extends { readonly name: string }>(
  name: string,
  found: Found | undefined,
): Found | undefined {
  return found?.name === name ? found : undefined;
}

/** The credentials in keyward's own store. */
export function local(credentials: CredentialSource): ProviderType {
  const session: Session = {
    async read({ canonical }) {
      const stored = ifNamed(canonical, await credentials.get(canonical));
      if (!stored) return undefined;
      return {
        content: fieldsOf(stored.data) ?? stored.data,
        type: stored.type.toLowerCase(),
        version: stored.updated_at,
      };
    },
  };
  return {
    type: "local",
    example: "orders_db#password",
    settings: () => ({}),
    create: () => ({
      parse(reference) {
        refuseVersion(reference);
        return { canonical: reference.name, endpoint: "local" };
      },
      connect: () => Promise.resolve(session),
    }),
  };
}
