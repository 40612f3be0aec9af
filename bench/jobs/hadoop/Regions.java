import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Partitioner;
import org.apache.hadoop.mapreduce.Reducer;

public class Regions {
  public static class Payment implements Writable {
    final Text region = new Text();
    long amount;

    public void write(DataOutput out) throws IOException {
      region.write(out);
      out.writeLong(amount);
    }

    public void readFields(DataInput in) throws IOException {
      region.readFields(in);
      amount = in.readLong();
    }

    public String toString() {
      return Long.toString(amount);
    }
  }

  public static class ParseMapper extends Mapper<LongWritable, Text, Text, Payment> {
    final Fields fields = new Fields(' ');
    final Text name = new Text();
    final Payment payment = new Payment();

    protected void map(LongWritable offset, Text line, Context context) throws IOException, InterruptedException {
      fields.reset(line);
      fields.skip();
      fields.nextText(payment.region);
      fields.nextText(name);
      payment.amount = fields.nextNumber(0);
      context.write(name, payment);
    }
  }

  public static class RegionPartitioner extends Partitioner<Text, Payment> {
    static final Text SH = new Text("sh"), BJ = new Text("bj");

    public int getPartition(Text name, Payment payment, int n) {
      return payment.region.equals(SH) ? 0 : payment.region.equals(BJ) ? 1 : 2;
    }
  }

  public static class SumReducer extends Reducer<Text, Payment, Text, Payment> {
    final Payment total = new Payment();

    protected void reduce(Text name, Iterable<Payment> payments, Context context) throws IOException, InterruptedException {
      total.amount = 0;
      for (Payment payment : payments) {
        total.region.set(payment.region);
        total.amount += payment.amount;
      }
      context.write(name, total);
    }
  }

  public static void main(String[] args) throws Exception {
    Job job = Tuned.createJob(args, Text.class, Payment.class, 3);
    job.setMapperClass(ParseMapper.class);
    job.setPartitionerClass(RegionPartitioner.class);
    job.setCombinerClass(SumReducer.class);
    job.setReducerClass(SumReducer.class);
    Tuned.runJob(job);
  }
}
