import java.io.IOException;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;

public class Words {
  public static class TokenizerMapper extends Mapper<LongWritable, Text, Text, IntWritable> {
    final Fields fields = new Fields(' ');
    final Text word = new Text();
    final IntWritable one = new IntWritable(1);

    protected void map(LongWritable offset, Text line, Context context) throws IOException, InterruptedException {
      for (fields.reset(line); fields.hasNext(); ) {
        fields.nextText(word);
        context.write(word, one);
      }
    }
  }

  public static void main(String[] args) throws Exception {
    Job job = Tuned.createJob(args, Text.class, IntWritable.class, 8);
    job.setMapperClass(TokenizerMapper.class);
    job.setCombinerClass(IntSumReducer.class);
    job.setReducerClass(IntSumReducer.class);
    Tuned.runJob(job);
  }
}
