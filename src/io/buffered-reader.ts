/** A byte stream. The producer must not modify a chunk after yielding it. */
export type ByteChunks = AsyncIterable<Buffer>;

/** The input ended before a read was complete. */
export class UnexpectedEofError extends Error {}

/** Reads a byte stream with unlimited look-ahead. */
export class BufferedReader {
  private readonly chunks: AsyncIterator<Buffer> | Iterator<Buffer>;
  private unread: Buffer = Buffer.alloc(0);

  constructor(chunks: ByteChunks | Buffer[]) {
    this.chunks = Array.isArray(chunks) ? chunks.values() : chunks[Symbol.asyncIterator]();
  }

  /** Returns at least `count` bytes without consuming them, or fewer at the end of the stream. */
  async peek(count: number): Promise<Buffer> {
    const buffers = this.unread.length > 0 ? [this.unread] : [];
    for (let length = this.unread.length; length < count;) {
      const { done, value } = await this.chunks.next();
      if (done) break;
      buffers.push(value);
      length += value.length;
    }
    this.unread = buffers.length === 1 ? buffers[0]! : Buffer.concat(buffers);
    return this.unread;
  }

  /** Consumes `count` bytes, which `peek` must have returned. */
  skip(count: number): void {
    this.unread = this.unread.subarray(count);
  }

  async readExactly(count: number): Promise<Buffer> {
    const bytes = await this.peek(count);
    if (bytes.length < count) throw new UnexpectedEofError();
    this.skip(count);
    return bytes.subarray(0, count);
  }

  /** Consumes `count` bytes in constant memory. */
  async discard(count: number): Promise<void> {
    for (let remaining = count; remaining > 0;) {
      if (!(await this.hasMore())) throw new UnexpectedEofError();
      remaining -= (await this.readExactly(Math.min(remaining, this.unread.length))).length;
    }
  }

  async hasMore(): Promise<boolean> {
    return (await this.peek(1)).length > 0;
  }

  /** Whether a nonzero byte is next. Otherwise consumes the trailing zero padding that tapes and some archivers add. */
  async hasMoreThanPadding(): Promise<boolean> {
    if ((await this.peek(1))[0]) return true;
    for await (const chunk of this.readRemaining())
      if (chunk.some(Boolean)) throw new Error("zero bytes are followed by more data, so a stream may be missing");
    return false;
  }

  async *readRemaining(): ByteChunks {
    while (await this.hasMore()) yield this.readExactly(this.unread.length);
  }

  async close(): Promise<void> {
    await this.chunks.return?.();
  }
}
