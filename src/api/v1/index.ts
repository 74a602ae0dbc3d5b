import type { Route } from "../route.js";
import { auditRoutes } from "./audit.js";
import { evidenceRoutes } from "./evidence.js";
import { exceptionRoutes } from "./exceptions.js";
import { executionRoutes } from "./executions.js";
import { resolveRoutes } from "./resolve.js";
import { revokeRoutes } from "./revoke.js";
import { watchRoute } from "./watch.js";

/** keyward's own API, under /v1. */
export const v1Routes: readonly Route[] = [
  ...resolveRoutes,
  watchRoute,
  ...revokeRoutes,
  ...auditRoutes,
  ...evidenceRoutes,
  ...exceptionRoutes,
  ...executionRoutes,
];
