import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const real = "test/**/*.real.test.ts";
const installed = "test/**/*.package.test.ts";
const shared = {
  setupFiles: ["test/support/loopback-only.ts"],
  // No test measures speed, and several suites share the cores under CI.
  testTimeout: 300_000,
  hookTimeout: 300_000,
  expect: { poll: { timeout: 20_000 } },
};
const built = {
  ...shared,
  globalSetup: "test/support/build.ts",
  // Loading and warming up the source for each file anew would double the time.
  isolate: false,
  restoreMocks: true,
  unstubEnvs: true,
  // Each child would read these at its start, and no test trusts them.
  env: { NODE_EXTRA_CA_CERTS: "" },
};

export default defineConfig({
  cacheDir: ".cache/vitest",
  test: {
    // Most tests wait on a server or a child process for part of their time.
    maxWorkers: Math.min(availableParallelism(), 8),
    projects: [
      {
        test: {
          ...built,
          name: "unit",
          setupFiles: [...shared.setupFiles, "test/support/no-sandbox.ts"],
          include: ["test/**/*.test.ts"],
          exclude: [real, installed],
        },
      },
      { test: { ...built, name: "real", include: [real] } },
      { test: { ...shared, name: "package", include: [installed], hookTimeout: 900_000 } },
    ],
  },
});
