import java.io.IOException;
import java.util.Arrays;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;

public class Sessions {
  public static class ParseMapper extends Mapper<LongWritable, Text, Text, LongWritable> {
    final Fields fields = new Fields(',');
    final Text user = new Text();
    final LongWritable time = new LongWritable();

    protected void map(LongWritable offset, Text line, Context context) throws IOException, InterruptedException {
      fields.reset(line);
      fields.nextText(user);
      time.set(fields.nextNumber(0));
      context.write(user, time);
    }
  }

  /** Sorts each user's timestamps in memory, which avoids a composite shuffle key. */
  public static class SessionReducer extends Reducer<Text, LongWritable, Text, IntWritable> {
    final IntWritable result = new IntWritable();
    long[] times = new long[16];

    protected void reduce(Text user, Iterable<LongWritable> visits, Context context) throws IOException, InterruptedException {
      int count = 0;
      for (LongWritable time : visits) {
        if (count == times.length) times = Arrays.copyOf(times, 2 * count);
        times[count++] = time.get();
      }
      Arrays.sort(times, 0, count);
      int sessions = 1;
      for (int i = 1; i < count; i++) if (times[i] - times[i - 1] > 1800) sessions++;
      result.set(sessions);
      context.write(user, result);
    }
  }

  public static void main(String[] args) throws Exception {
    Job job = Tuned.createJob(args, Text.class, LongWritable.class, 8);
    job.setMapperClass(ParseMapper.class);
    job.setReducerClass(SessionReducer.class);
    Tuned.runJob(job);
  }
}
