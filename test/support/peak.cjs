// A preload that reports the most memory that its process held.
if (require("node:worker_threads").isMainThread)
  process.on("exit", () => process.stderr.write(`peak: ${process.resourceUsage().maxRSS} KiB\n`));
