<!-- Only a list of jars for Maven to fetch. The shaded client jars will not do: they lack the MapReduce application master. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>mapshard</groupId>
  <artifactId>test-cluster</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <hadoop.version>3.5.0</hadoop.version>
    <!-- Maven Central has no 3.5.0 of the modules in hadoop-tools. -->
    <hadoop.tools.version>3.4.2</hadoop.tools.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-minicluster</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-mapreduce-client-app</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-hdfs-httpfs</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-hdfs-rbf</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <!-- The Router loads this, but its pom marks it as provided. -->
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-federation-balance</artifactId>
      <version>${hadoop.tools.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-streaming</artifactId>
      <version>${hadoop.tools.version}</version>
    </dependency>
    <!-- A Hadoop release carries this for its LZ4 codec, but its pom leaves it out. -->
    <dependency>
      <groupId>at.yawk.lz4</groupId>
      <artifactId>lz4-java</artifactId>
      <version>1.17.1</version>
    </dependency>
  </dependencies>
</project>
