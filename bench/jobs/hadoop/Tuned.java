import java.io.File;
import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;

/** Tuned Hadoop settings, shared by all benchmark jobs. */
final class Tuned {
  static Configuration createConfiguration(String input) throws IOException {
    return input.startsWith("hdfs:") ? createYarnConfiguration() : createLocalConfiguration(input);
  }

  /** Uses 2 GB containers, as mapshard does. */
  private static Configuration createYarnConfiguration() {
    Configuration conf = new Configuration();
    for (String phase : new String[] {"map", "reduce"}) {
      conf.setInt("mapreduce." + phase + ".memory.mb", 2048);
      conf.set("mapreduce." + phase + ".java.opts", "-Xmx1600m -XX:+UseParallelGC -XX:NewRatio=4");
      conf.setBoolean("mapreduce." + phase + ".speculative", false);
    }
    // The largest splits whose output the sort buffer holds, so that few JVMs start and each spills once.
    conf.setLong("mapreduce.input.fileinputformat.split.minsize", 256 << 20);
    conf.setInt("mapreduce.task.io.sort.mb", 1100);
    conf.setFloat("mapreduce.map.sort.spill.percent", 0.99f);
    conf.setInt("mapreduce.task.io.sort.factor", 100);
    conf.setFloat("mapreduce.reduce.input.buffer.percent", 0.7f);
    conf.setFloat("mapreduce.job.reduce.slowstart.completedmaps", 0.9f);
    conf.setInt("io.file.buffer.size", 128 << 10);
    return conf;
  }

  /** By default LocalJobRunner runs one task at a time, and polls for completion every 5 seconds. */
  private static Configuration createLocalConfiguration(String input) throws IOException {
    int cores = Runtime.getRuntime().availableProcessors();
    Configuration conf = new Configuration();
    conf.setInt("mapreduce.local.map.tasks.maximum", cores);
    conf.setInt("mapreduce.local.reduce.tasks.maximum", cores);
    // 400 MB holds one split's output, so each map spills once. Inputs below 1 MB allocate only 8 MB.
    conf.setInt("mapreduce.task.io.sort.mb", new File(input).length() < 1 << 20 ? 8 : 400);
    conf.setInt("mapreduce.task.io.sort.factor", 100);
    // The reducers share one heap, and each would otherwise assume that it owns all of it.
    conf.setLong("mapreduce.reduce.memory.totalbytes", Runtime.getRuntime().maxMemory() / cores / 2);
    conf.setFloat("mapreduce.reduce.input.buffer.percent", 1);
    conf.setLong("fs.local.block.size", 64 << 20);
    conf.setInt("io.file.buffer.size", 128 << 10);
    conf.setInt("mapreduce.client.completion.pollinterval", 20);
    conf.set("hadoop.tmp.dir", new File("tmp").getAbsolutePath());
    conf.set("mapreduce.jobtracker.staging.root.dir", new File("staging").getAbsolutePath());
    // No other engine writes checksum files.
    FileSystem.getLocal(conf).setWriteChecksum(false);
    FileSystem.getLocal(conf).setVerifyChecksum(false);
    return conf;
  }

  /** Creates a job that reads `args[0]` and writes `args[1]`. `key` and `value` are the map output types. */
  static Job createJob(String[] args, Class<?> key, Class<?> value, int reducers) throws IOException {
    Job job = Job.getInstance(createConfiguration(args[0]));
    job.setJarByClass(Tuned.class);
    job.setMapOutputKeyClass(key);
    job.setMapOutputValueClass(value);
    job.setNumReduceTasks(reducers);
    FileInputFormat.addInputPath(job, new Path(args[0]));
    FileOutputFormat.setOutputPath(job, new Path(args[1]));
    return job;
  }

  static void runJob(Job job) throws Exception {
    System.exit(job.waitForCompletion(false) ? 0 : 1);
  }
}
