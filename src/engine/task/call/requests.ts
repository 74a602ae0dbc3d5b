import type { ResolveRequest } from "../../../keychain/resolver-types.js";
import type { Fixtures } from "../call-types.js";
import type { CredentialOrigin } from "./auth.js";

/** The request for a source, the same for a call and for its explanation. */
export function requestFor(
  source: CredentialOrigin,
  base: Omit<ResolveRequest, "name">,
  fixtures: Fixtures | undefined,
): ResolveRequest {
  const request = {
    ...base,
    name: source.name,
    inProcess: true,
    fixtures: fixtures?.entries,
    origins: fixtures?.origins,
    listedOnly: fixtures?.listedOnly,
  };
  switch (source.from) {
    case "entry":
      return request;
    case "token":
      return { ...request, asToken: true };
    case "operator":
      return { ...request, entries: [] };
    case "provider":
      // The reference is rendered already, so it goes in as a value and not as the entry's template.
      return {
        ...request,
        entries: [{ name: source.name, provider: source.provider, ref: "{{ __reference }}" }],
        workload: { ...base.workload, __reference: source.reference },
      };
  }
}
