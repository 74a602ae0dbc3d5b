import { Authenticator } from "../auth/authenticator.js";
import { createApp } from "./app.js";
import { Metrics } from "./metrics.js";
import { Listener } from "./server/listener.js";
import { Outbox } from "./server/outbox.js";
import { RequestGuard } from "./server/request-guard.js";
import type { Services } from "./services.js";
import type { ApiSettings } from "./settings.js";
import { resolverSpans } from "./tracing.js";

export interface Server {
  readonly url: string;
  /** Gives the function that puts the new certificates, clients and limits in force, or throws `invalid_config`. */
  prepare(settings: ApiSettings): Promise<() => void>;
  /** Sets the metric that tells whether the configuration in force is the one that was last offered. */
  noteReload(succeeded: boolean): void;
  /** Lets requests in progress finish. The services stay open. */
  close(): Promise<void>;
}

export async function startServer(services: Services, settings: ApiSettings): Promise<Server> {
  const guard = new RequestGuard(services, settings, await Authenticator.create(settings, services.log));
  services.keychain.observe(resolverSpans);
  const outbox = new Outbox(() => guard.limits);
  const metrics = new Metrics(guard, outbox);
  const listener = new Listener(settings, createApp({ guard, outbox, metrics }));
  return {
    url: await listener.open(),
    async prepare(next): Promise<() => void> {
      const authenticator = await Authenticator.create(next, services.log);
      const applyListener = listener.prepare(next);
      return () => {
        applyListener();
        guard.reconfigure(next, authenticator);
      };
    },
    noteReload: (succeeded) => metrics.noteReload(succeeded),
    close(): Promise<void> {
      outbox.endStreams();
      return listener.close();
    },
  };
}
