<configuration>
  <property><name>httpfs.http.hostname</name><value>localhost</value></property>
</configuration>
