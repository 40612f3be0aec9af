<configuration>
  <property><name>fs.defaultFS</name><value>hdfs://localhost:8020</value></property>

  <!-- HttpFS acts on behalf of its callers. Inside the cluster's user namespace, every daemon runs as root. -->
  <property><name>hadoop.proxyuser.root.hosts</name><value>*</value></property>
  <property><name>hadoop.proxyuser.root.users</name><value>*</value></property>

  <!-- Each test worker is a superuser with its own home directory. -->
  <property><name>hadoop.user.group.static.mapping.overrides</name><value>worker1=supergroup;worker2=supergroup;dr.who=;</value></property>

  <!-- Time out on a killed daemon in seconds, not minutes. -->
  <property><name>ipc.client.connect.retry.interval</name><value>200</value></property>
  <property><name>ipc.client.connect.max.retries</name><value>5</value></property>
</configuration>
