<configuration>
  <property><name>yarn.resourcemanager.hostname</name><value>localhost</value></property>
  <property><name>yarn.application.classpath</name><value>$HADOOP_CONF_DIR,$HADOOP_HOME/lib/*</value></property>
  <property><name>yarn.nodemanager.aux-services</name><value>mapreduce_shuffle</value></property>

  <!-- Two NodeManagers share this file, so each takes any free port. -->
  <property><name>yarn.nodemanager.address</name><value>localhost:0</value></property>
  <property><name>yarn.nodemanager.localizer.address</name><value>localhost:0</value></property>
  <property><name>yarn.nodemanager.webapp.address</name><value>localhost:0</value></property>

  <!-- Capacity on each node for an application master and one task of 2 GB. -->
  <property><name>yarn.nodemanager.resource.memory-mb</name><value>3072</value></property>
  <property><name>yarn.scheduler.minimum-allocation-mb</name><value>512</value></property>
  <property><name>yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage</name><value>100</value></property>

  <!-- There are no cgroups here, so YARN needs this to enforce physical and virtual memory limits. -->
  <property><name>yarn.nodemanager.resource.memory.enforced</name><value>false</value></property>

  <!-- Start containers, and detect a killed node, quickly. -->
  <property><name>yarn.resourcemanager.nodemanagers.heartbeat-interval-ms</name><value>100</value></property>
  <property><name>yarn.nm.liveness-monitor.expiry-interval-ms</name><value>10000</value></property>
  <property><name>yarn.resourcemanager.connect.retry-interval.ms</name><value>500</value></property>
  <property><name>yarn.client.nodemanager-connect.max-wait-ms</name><value>3000</value></property>
  <property><name>yarn.client.nodemanager-connect.retry-interval-ms</name><value>500</value></property>
</configuration>
