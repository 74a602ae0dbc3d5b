import * as z from "zod";
import type { OpenRoute } from "./route.js";

const healthy = z.object({ status: z.literal("ok") });

export const healthRoutes: readonly OpenRoute[] = [
  {
    method: "GET",
    path: "/healthz",
    summary: "Whether the process answers",
    reply: healthy,
    handle: () => Promise.resolve({ status: "ok" }),
  },
  {
    method: "GET",
    path: "/readyz",
    summary: "Whether an audit record can be written, without which nothing is released",
    reply: healthy,
    handle: ({ audit }) => audit.ready().then(() => ({ status: "ok" })),
  },
];
