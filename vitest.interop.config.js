import { defineConfig } from "vitest/config";

// These tests need the Python packages of test/interop/requirements.txt: run them with `npm run test:interop`.
export default defineConfig({
  test: { include: ["test/interop/**/*.test.js"], testTimeout: 300_000, hookTimeout: 300_000 },
});
