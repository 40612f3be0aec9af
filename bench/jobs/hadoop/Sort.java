import java.io.File;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.KeyValueTextInputFormat;
import org.apache.hadoop.mapreduce.lib.partition.InputSampler;
import org.apache.hadoop.mapreduce.lib.partition.TotalOrderPartitioner;

public class Sort {
  public static void main(String[] args) throws Exception {
    Job job = Tuned.createJob(args, Text.class, Text.class, 8);
    job.setInputFormatClass(KeyValueTextInputFormat.class);
    job.setPartitionerClass(TotalOrderPartitioner.class);
    TotalOrderPartitioner.setPartitionFile(job.getConfiguration(), new Path(new File("bounds").toURI()));
    // The cheapest sampler: it reads only the first records of each split.
    InputSampler.writePartitionFile(job, new InputSampler.SplitSampler<Text, Text>(10_000));
    Tuned.runJob(job);
  }
}
