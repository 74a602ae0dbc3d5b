import { credentialRoutes } from "../noetl/credentials.js";
import { keychainRoutes } from "../noetl/keychain.js";
import { secretAuditRoute } from "../noetl/secret-audit.js";
import { walletRoutes } from "../noetl/wallet.js";
import { workerRoutes } from "../noetl/workers.js";
import type { Route } from "../route.js";
import { auditRoutes } from "./audit.js";
import { catalogRoutes } from "./catalog.js";
import { executeRoutes } from "./execute.js";
import { executionRoutes } from "./executions.js";
import { resolveRoutes } from "./resolve.js";

/** Where two paths match a request, the earlier answers it. */
export const clientRoutes: readonly Route[] = [
  ...resolveRoutes,
  ...auditRoutes,
  ...catalogRoutes,
  ...executeRoutes,
  ...executionRoutes,
  ...credentialRoutes,
  ...keychainRoutes,
  ...workerRoutes,
  secretAuditRoute,
  ...walletRoutes,
];
