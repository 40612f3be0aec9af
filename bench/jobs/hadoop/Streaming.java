import java.util.Arrays;
import org.apache.hadoop.streaming.StreamJob;
import org.apache.hadoop.util.ToolRunner;

/** Hadoop's streaming jar, with the settings of the other jobs. `args[0]` is the input, and the rest are the jar's arguments. */
public class Streaming {
  public static void main(String[] args) throws Exception {
    String[] commandLine = Arrays.copyOfRange(args, 1, args.length);
    System.exit(ToolRunner.run(Tuned.createConfiguration(args[0]), new StreamJob(), commandLine));
  }
}
