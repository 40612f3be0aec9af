import { defineConfig } from "vitest/config";

// These tests need git and a package registry: run them with `npm run test:package`.
export default defineConfig({
  test: { include: ["test/package/**/*.test.js"], testTimeout: 600_000, hookTimeout: 600_000 },
});
