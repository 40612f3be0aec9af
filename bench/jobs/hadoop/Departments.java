import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Partitioner;

public class Departments {
  public static class Employee implements Writable {
    final Text name = new Text(), position = new Text(), hired = new Text();
    int id, manager, salary, bonus, dept;

    public void write(DataOutput out) throws IOException {
      out.writeInt(id);
      name.write(out);
      position.write(out);
      out.writeInt(manager);
      hired.write(out);
      out.writeInt(salary);
      out.writeInt(bonus);
      out.writeInt(dept);
    }

    public void readFields(DataInput in) throws IOException {
      id = in.readInt();
      name.readFields(in);
      position.readFields(in);
      manager = in.readInt();
      hired.readFields(in);
      salary = in.readInt();
      bonus = in.readInt();
      dept = in.readInt();
    }

    public String toString() {
      return id + "\t" + decodeText(name) + "\t" + decodeText(position) + "\t" + manager + "\t"
          + decodeText(hired) + "\t" + salary + "\t" + bonus + "\t" + dept;
    }

    /** Text.toString goes through a CharsetDecoder, and so misses the JVM's fast path. */
    static String decodeText(Text text) {
      return new String(text.getBytes(), 0, text.getLength(), StandardCharsets.UTF_8);
    }
  }

  public static class ParseMapper extends Mapper<LongWritable, Text, IntWritable, Employee> {
    final Fields fields = new Fields(',');
    final IntWritable dept = new IntWritable();
    final Employee employee = new Employee();

    protected void map(LongWritable offset, Text line, Context context) throws IOException, InterruptedException {
      fields.reset(line);
      employee.id = (int) fields.nextNumber(0);
      fields.nextText(employee.name);
      fields.nextText(employee.position);
      employee.manager = (int) fields.nextNumber(-1);
      fields.nextText(employee.hired);
      employee.salary = (int) fields.nextNumber(0);
      employee.bonus = (int) fields.nextNumber(0);
      employee.dept = (int) fields.nextNumber(0);
      dept.set(employee.dept);
      context.write(dept, employee);
    }
  }

  public static class DepartmentPartitioner extends Partitioner<IntWritable, Employee> {
    public int getPartition(IntWritable dept, Employee employee, int n) {
      return (dept.get() / 10 - 1) % n;
    }
  }

  public static void main(String[] args) throws Exception {
    Job job = Tuned.createJob(args, IntWritable.class, Employee.class, 8);
    job.setMapperClass(ParseMapper.class);
    job.setPartitionerClass(DepartmentPartitioner.class);
    Tuned.runJob(job);
  }
}
