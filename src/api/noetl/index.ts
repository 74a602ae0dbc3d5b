import type { Route } from "../route.js";
import { brokerRevokeRoute, brokerRoute } from "./broker.js";
import { catalogRoutes } from "./catalog.js";
import { credentialRoutes } from "./credentials.js";
import { executeRoutes } from "./execute.js";
import { executionRoutes } from "./executions.js";
import { keychainRoutes } from "./keychain.js";
import { secretAuditRoute } from "./secret-audit.js";
import { walletRoutes } from "./wallet.js";
import { witnessRoute } from "./witness.js";
import { workerRoutes } from "./workers.js";

/** The routes of a NoETL server, under /api. */
export const noetlRoutes: readonly Route[] = [
  ...catalogRoutes,
  ...executeRoutes,
  ...executionRoutes,
  ...credentialRoutes,
  ...keychainRoutes,
  ...workerRoutes,
  secretAuditRoute,
  ...walletRoutes,
  brokerRoute,
  brokerRevokeRoute,
  witnessRoute,
];
