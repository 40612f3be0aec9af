/** A worker's event loop, its input file and its output file. */
const DESCRIPTORS_PER_WORKER = 7;
/** Node's own, the bundler's pipes, and the concurrent fsyncs of a commit. */
const DRIVER_DESCRIPTORS = 44;
/** The lowest `ulimit -n` that is supported. */
const MIN_OPEN_FILE_LIMIT = 128;

interface DiagnosticReport {
  readonly userLimits?: { readonly open_files: { readonly soft: number | "unlimited" } };
}

/** Returns `workerCount`, or as many workers as the process's limit on open files allows. */
export function limitWorkersByOpenFiles(workerCount: number): number {
  // Only a diagnostic report has the limit, and creating one is slow.
  if (workerCount <= getMaxWorkerCount(MIN_OPEN_FILE_LIMIT)) return workerCount;
  const report = process.report as NodeJS.ProcessReport & { excludeNetwork?: boolean };
  const { excludeNetwork = false } = report;
  // Otherwise it resolves the host name of every socket's peer.
  report.excludeNetwork = true;
  const limit = (report.getReport() as DiagnosticReport).userLimits?.open_files.soft;
  report.excludeNetwork = excludeNetwork;
  return typeof limit === "number" ? Math.min(workerCount, getMaxWorkerCount(limit)) : workerCount;
}

function getMaxWorkerCount(openFileLimit: number): number {
  return Math.max(Math.floor((openFileLimit - DRIVER_DESCRIPTORS) / DESCRIPTORS_PER_WORKER), 1);
}
