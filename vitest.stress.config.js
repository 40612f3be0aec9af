import { defineConfig } from "vitest/config";

// These tests take minutes, and some gigabytes of disk: run them with `npm run test:stress`.
export default defineConfig({
  test: { include: ["test/stress/**/*.test.js"], testTimeout: 1_800_000, hookTimeout: 1_800_000, maxWorkers: 2 },
});
