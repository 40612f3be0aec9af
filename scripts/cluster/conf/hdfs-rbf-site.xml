<!-- A Router in front of the one NameNode: RPC on port 8888, WebHDFS on port 50071. Only the Router reads this file. -->
<configuration>
  <property><name>dfs.federation.router.rpc-address</name><value>localhost:8888</value></property>
  <property><name>dfs.federation.router.http-address</name><value>localhost:50071</value></property>
  <property><name>dfs.federation.router.default.nameserviceId</name><value>ns0</value></property>
  <property><name>dfs.federation.router.monitor.namenode</name><value>ns0</value></property>
  <property><name>dfs.federation.router.monitor.localnamenode.enable</name><value>false</value></property>
  <property><name>dfs.nameservices</name><value>ns0</value></property>
  <property><name>dfs.namenode.rpc-address.ns0</name><value>localhost:8020</value></property>
  <property><name>dfs.namenode.http-address.ns0</name><value>localhost:9870</value></property>

  <!-- State in local files, in place of ZooKeeper. -->
  <property><name>dfs.federation.router.store.driver.class</name><value>org.apache.hadoop.hdfs.server.federation.store.driver.impl.StateStoreFileImpl</value></property>
  <property><name>dfs.federation.router.store.driver.file.directory</name><value>${hadoop.tmp.dir}/state-store</value></property>

  <!-- Serve requests as soon as the NameNode is registered. -->
  <property><name>dfs.federation.router.safemode.enable</name><value>false</value></property>
  <property><name>dfs.federation.router.cache.ttl</name><value>2s</value></property>
</configuration>
