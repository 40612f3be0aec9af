// Command lines whose output is compared with Hadoop's. None depends on the order of a key's values or on the numbering
// of map tasks, which Hadoop leaves unspecified.

const LIB = "org.apache.hadoop.mapred.lib";
const BY_FIELDS = ["-partitioner", `${LIB}.KeyFieldBasedPartitioner`];
const IN_FIELD_ORDER = `mapreduce.job.output.key.comparator.class=${LIB}.KeyFieldBasedComparator`;

const toPropertyFlags = (...properties) => properties.flatMap((property) => ["-D", property]);
const generateLines = (count, line) => Array.from({ length: count }, (_, n) => `${line(n)}\n`).join("");
const encodeLatin1 = (text) => Buffer.from(text, "latin1");

const WORDS = "the quick brown fox 北京 naïve 😀 Zebra a b".split(" ");
export const PROSE = generateLines(300, (n) => WORDS.filter((_, index) => (n + index) % (index + 2) === 0).join(" "));
const STATIONS = ["oslo", "lima", "北京", "perth", "quito"];
const READINGS = generateLines(90, (n) => `${STATIONS[(n * n) % 5]},day${(n * 7) % 11},${((n * 37) % 101) - 40}`);
const RAW = encodeLatin1(
  "\xef\xbb\xbfbom\tx\r\nno tab\n\xff\xfe\tbad \xc3\n\0\tnul\0\rcr\t\n\x01\x02\ta\tb\n\n\xe5\x8c\tcut\n\x0b\tvt\nlast",
);

export const cases = [
  {
    name: "word-count",
    needs: "python3",
    files: { "in/a.txt": PROSE, "in/b.txt": PROSE.toUpperCase(), "in/_skipped": "no" },
    args: "-files words.py,sum.py#add.py -mapper words.py -combiner add.py -reducer add.py -numReduceTasks 3".split(
      " ",
    ),
  },
  { name: "raw-bytes", files: RAW, args: ["-mapper", "cat", "-reducer", "cat", "-numReduceTasks", "3"] },
  {
    name: "raw-bytes-by-fields",
    files: RAW,
    args: [
      ...toPropertyFlags("mapred.reduce.tasks=7", "mapred.text.key.partitioner.options=-k1.1,1.2"),
      "-mapper",
      "cat",
      ...BY_FIELDS,
    ],
  },
  { name: "map-only", files: RAW, args: ["-mapper", "tr b '\\r'", "-reducer", "NONE"] },
  {
    name: "offsets",
    files: RAW,
    args: [
      ...toPropertyFlags("stream.map.input.ignoreKey=false", "stream.map.input.field.separator=::"),
      "-mapper",
      "cat",
      "-numReduceTasks",
      "0",
    ],
  },
  {
    name: "secondary-sort",
    files: READINGS,
    args: [
      ...toPropertyFlags(IN_FIELD_ORDER, "stream.map.output.field.separator=,", "stream.num.map.output.key.fields=3"),
      ...toPropertyFlags(
        "mapreduce.map.output.key.field.separator=,",
        "mapreduce.partition.keypartitioner.options=-k1,1",
      ),
      ...toPropertyFlags("mapreduce.partition.keycomparator.options=-k1,1r -k3,3nr", "mapreduce.job.reduces=4"),
      ...["-mapper", "cat", "-reducer", "cat", ...BY_FIELDS],
    ],
  },
  {
    name: "equal-keys",
    files: "a\t1\nb\t1\nc\t01\nd\t2\n",
    args: [
      ...toPropertyFlags(
        IN_FIELD_ORDER,
        "stream.num.map.output.key.fields=2",
        "mapreduce.partition.keycomparator.options=-k2,2n",
      ),
      ...["-mapper", "cat", "-reducer", "sh -c 'uniq | grep -c .'"],
    ],
  },
  {
    name: "separators",
    files: READINGS,
    args: [
      ...toPropertyFlags("stream.map.output.field.separator=,day", "stream.reduce.input.field.separator=|"),
      ...toPropertyFlags("stream.reduce.output.field.separator=a", "stream.num.reduce.output.key.fields=2"),
      ...toPropertyFlags("mapreduce.output.textoutputformat.separator= => "),
      ...["-mapper", "cat", "-reducer", "sort", "-cmdenv", "LC_ALL=C", "-numReduceTasks", "2"],
    ],
  },
  {
    name: "binary-partitioner",
    files: READINGS,
    args: [
      ...toPropertyFlags(
        "mapreduce.partition.binarypartitioner.left.offset=1",
        "mapreduce.partition.binarypartitioner.right.offset=-3",
      ),
      ...["-mapper", "cat", "-partitioner", `${LIB}.BinaryPartitioner`, "-numReduceTasks", "5"],
    ],
  },
  {
    name: "aggregate",
    needs: "awk",
    files: READINGS,
    args: [
      ...toPropertyFlags("aggregate.max.num.unique.values=3"),
      "-files",
      "aggregate.awk",
      "-mapper",
      "awk -f aggregate.awk",
      "-reducer",
      "aggregate",
      "-numReduceTasks",
      "2",
    ],
  },
  {
    name: "key-value-input",
    files: READINGS,
    args: [
      ...toPropertyFlags("mapreduce.input.keyvaluelinerecordreader.key.value.separator=,"),
      ...["-inputformat", "org.apache.hadoop.mapred.KeyValueTextInputFormat", "-mapper", `${LIB}.IdentityMapper`],
      ...["-reducer", "cut -f 1"],
    ],
  },
  {
    name: "key-only",
    files: RAW,
    args: [
      ...toPropertyFlags(
        "stream.map.output=keyonlytext",
        "stream.reduce.input=keyonlytext",
        "stream.reduce.output=keyonlytext",
      ),
      ...["-mapper", "cat", "-reducer", "cat", "-numReduceTasks", "2"],
    ],
  },
  {
    name: "idle-reducers",
    files: "one\n",
    args: [
      "-mapper",
      "cat",
      "-reducer",
      "sh -c 'cat; echo end; echo reporter:counter:Tasks,Heard,1 >/dev/stderr'",
      "-numReduceTasks",
      "3",
    ],
  },
  { name: "lazy-output", files: "one\n", args: ["-mapper", "cat", "-numReduceTasks", "3", "-lazyOutput"] },
  {
    name: "ignored-exit-code",
    files: "one\n",
    args: [...toPropertyFlags("stream.non.zero.exit.is.failure=false"), "-mapper", "grep two", "-reducer", "cat"],
  },
  {
    name: "configuration-files",
    files: {
      "in/data": "b 2 x\na 1 y\nc, 3\n",
      "extra/data": "d 4\n",
      "bin/copy.sh": "#!/bin/sh\ncat; echo $long $per_task\n",
      "first.xml": `<configuration>
        <property><name> stream.map.output.field.separator </name><value> </value><final>true</final></property>
        <property><name>mapred.textoutputformat.separator</name><value>, </value></property>
        <property><name>mapred.reduce.tasks</name><value>\n 0x2\n</value></property>
      </configuration>`,
      "second.xml": `<configuration>
        <property><name>stream.map.output.field.separator</name><value>,</value></property>
        <property><name>mapreduce.output.textoutputformat.separator</name><value></value></property>
      </configuration>`,
    },
    args: [
      ...["-conf", "first.xml", "-conf", "second.xml"],
      ...toPropertyFlags(
        "mapred.input.dir=extra",
        "stream.jobconf.truncate.limit=6",
        "long=0123456789",
        // biome-ignore lint/suspicious/noTemplateCurlyInString: Hadoop's property syntax
        "per.task=${mapred.task.is.map}",
      ),
      ...["-mapper", "bin/copy.sh", "-file", "bin/copy.sh"],
    ],
  },
  {
    name: "environment",
    files: {
      "in/data": PROSE,
      "tell.sh": `cat >/dev/null
        echo "\${map_input_file%%/*} \${mapreduce_map_input_file##*/} $mapreduce_map_input_start $map_input_length" \\
          $mapreduce_task_ismap $mapred_task_is_map $mapreduce_job_maps $mapreduce_job_reduces "$my_own_setting" $GREETING \\
          \${mapred_task_id%%_*} \${mapred_tip_id%%_*} \${mapreduce_job_id%%_*} "[$1] [$2] [$3] [$4] $#"`,
    },
    args: [
      // biome-ignore lint/suspicious/noTemplateCurlyInString: Hadoop's property syntax
      ...toPropertyFlags("fs.local.block.size=1000", "who=you", "my.own-setting=for ${who}"),
      ...[
        "-mapper",
        `sh tell.sh "it's one"two '' '$HOME' *`,
        "-cmdenv",
        "GREETING=a=b",
        "-numReduceTasks",
        "1",
        "-file",
        "tell.sh",
      ],
    ],
  },
];

/** Selects the counters that Hadoop and mapshard have in common, by mapshard's names. */
export function selectCommonCounters(counters) {
  const names = /^(MAP_(IN|OUT)PUT_RECORDS|REDUCE_OUTPUT_RECORDS|REDUCE_INPUT_GROUPS|(Text|Tasks)\..*)$/;
  return Object.fromEntries(
    Object.entries(counters)
      .filter(([name]) => names.test(name))
      .sort(),
  );
}
