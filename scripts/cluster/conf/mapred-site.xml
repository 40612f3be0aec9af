<configuration>
  <property><name>mapreduce.framework.name</name><value>yarn</value></property>
  <property><name>mapreduce.application.classpath</name><value>$HADOOP_HOME/lib/*</value></property>
  <property><name>mapreduce.shuffle.port</name><value>0</value></property>
  <property><name>mapreduce.client.submit.file.replication</name><value>1</value></property>
  <property><name>mapreduce.jobhistory.address</name><value>localhost:10020</value></property>

  <!-- A small application master that starts quickly. Tasks keep Hadoop's defaults. -->
  <property><name>yarn.app.mapreduce.am.resource.mb</name><value>1024</value></property>
  <property><name>yarn.app.mapreduce.am.command-opts</name><value>-Xmx512m -XX:MaxMetaspaceSize=128m -XX:ReservedCodeCacheSize=48m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC</value></property>
  <property><name>yarn.app.mapreduce.am.env</name><value>GLIBC_TUNABLES=glibc.malloc.arena_max=2</value></property>
  <property><name>yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms</name><value>100</value></property>
  <property><name>mapreduce.client.progressmonitor.pollinterval</name><value>200</value></property>
  <property><name>mapreduce.client.completion.pollinterval</name><value>200</value></property>

  <!-- The class archive that `cluster start` creates. It is valid only for a class path that starts with the jars. -->
  <property><name>test.class-archive.opts</name><value>-XX:SharedArchiveFile=$HADOOP_HOME/lib/classes.jsa -Xlog:disable -cp $HADOOP_HOME/lib/*:$CLASSPATH -Djava.net.preferIPv4Stack=true</value></property>
  <property><name>yarn.app.mapreduce.am.admin-command-opts</name><value>${test.class-archive.opts}</value></property>
  <property><name>mapreduce.admin.map.child.java.opts</name><value>${test.class-archive.opts}</value></property>
  <property><name>mapreduce.admin.reduce.child.java.opts</name><value>${test.class-archive.opts}</value></property>

  <!-- Detect an unresponsive task, or a lost map output, quickly. -->
  <property><name>mapreduce.task.timeout.check-interval-ms</name><value>1000</value></property>
  <property><name>mapreduce.reduce.shuffle.connect.timeout</name><value>3000</value></property>
</configuration>
