export type FindingKind =
  | "failure"
  | "illegal-partition"
  | "unrepeatable-partitioner"
  | "unrepeatable-map"
  | "unassociative-combine"
  | "unused-partitioner"
  | "same-as-hash"
  | "split-key"
  | "wrapped-keys"
  | "empty-parts"
  | "shared-part"
  | "hot-key"
  | "hash-collisions"
  | "uneven-parts";

/** A diagnostic about a job. Its text has no control characters other than line breaks. */
export interface Finding {
  /** A stable identifier. The wording of the other fields may change. */
  readonly kind: FindingKind;
  /** `error`: the job fails. `warning`: it is slow, or probably wrong. `note`: the behaviour may be intended. */
  readonly severity: "error" | "warning" | "note";
  readonly title: string;
  /** The keys, partitions and counts that caused the finding. */
  readonly evidence: string;
  /** A hint on how to fix it. */
  readonly remedy: string;
}

/** Replaces `Finding.remedy`, for jobs that have no TypeScript definition to edit. */
export type RemedyOverrides = Readonly<Partial<Record<FindingKind, string>>>;
