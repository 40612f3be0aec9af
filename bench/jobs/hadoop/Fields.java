import org.apache.hadoop.io.Text;

/** Iterates over the fields in a line's bytes without allocating strings. */
final class Fields {
  private final char delimiter;
  private Text line;
  private int start;
  private int end;

  Fields(char delimiter) {
    this.delimiter = delimiter;
  }

  void reset(Text line) {
    this.line = line;
    end = -1;
  }

  boolean hasNext() {
    return end < line.getLength();
  }

  void skip() {
    byte[] bytes = line.getBytes();
    start = ++end;
    while (end < line.getLength() && bytes[end] != delimiter) end++;
  }

  void nextText(Text into) {
    skip();
    into.set(line.getBytes(), start, end - start);
  }

  /** Parses a non-negative decimal integer. */
  long nextNumber(long ifEmpty) {
    skip();
    long number = 0;
    for (int i = start; i < end; i++) number = number * 10 + line.getBytes()[i] - '0';
    return start == end ? ifEmpty : number;
  }
}
