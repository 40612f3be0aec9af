<configuration>
  <property><name>dfs.replication</name><value>1</value></property>
  <property><name>dfs.namenode.http-address</name><value>localhost:9870</value></property>
  <property><name>dfs.datanode.hostname</name><value>localhost</value></property>
  <property><name>dfs.heartbeat.interval</name><value>1s</value></property>
  <property><name>dfs.namenode.safemode.extension</name><value>0</value></property>

  <!-- Closing a file often waits for one retry, which is 400 ms by default. -->
  <property><name>dfs.client.block.write.locateFollowingBlock.initial.delay.ms</name><value>20</value></property>
  <property><name>dfs.client.block.write.locateFollowingBlock.retries</name><value>10</value></property>

  <!-- Small pages and blocks, so that small tests cross them. -->
  <property><name>dfs.ls.limit</name><value>50</value></property>
  <property><name>dfs.namenode.fs-limits.min-block-size</name><value>65536</value></property>
</configuration>
