import type { Command } from "commander";
import { formatDuration } from "../../core/duration.js";
import type { ExceptionRequest, ListedException } from "../../residency/exception-request.js";
import { withKeyward } from "../open.js";
import { query, withServer } from "./connection.js";
import { serverUrl } from "./server-url.js";

export interface ExceptionsTarget {
  grant(request: ExceptionRequest): Promise<ListedException>;
  revoke(id: string): Promise<ListedException>;
  list(all?: boolean): Promise<ListedException[]>;
}

export function withExceptions<T>(command: Command, use: (exceptions: ExceptionsTarget) => Promise<T>): Promise<T> {
  const url = serverUrl(command);
  if (url === undefined) {
    return withKeyward(command, ({ exceptions, operator }) =>
      use({
        grant: (request) => exceptions.grant(request, operator),
        revoke: (id) => exceptions.revoke(id, operator),
        list: (all) => exceptions.list(all),
      }),
    );
  }
  return withServer(url, (server) =>
    use({
      grant: (request) => server.send("/v1/exceptions", { body: { ...request, for: formatDuration(request.for) } }),
      revoke: (id) => server.send(`/v1/exceptions/${encodeURIComponent(id)}`, { method: "DELETE" }),
      list: async (all) =>
        (await server.read<{ exceptions: ListedException[] }>(`/v1/exceptions${query({ all })}`)).exceptions,
    }),
  );
}
