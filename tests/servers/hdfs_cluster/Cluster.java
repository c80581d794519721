// Hadoop's mini-cluster: two name nodes, of which the first starts active, and two data nodes.
// hdfs.py writes the settings, and gives orders as the paths of HTTP requests.

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.DataOutputStream;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.SafeModeAction;
import org.apache.hadoop.hdfs.security.token.delegation.DelegationTokenIdentifier;
import org.apache.hadoop.hdfs.security.token.delegation.DelegationTokenSecretManager;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.hdfs.server.namenode.NameNodeAdapter;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;

public class Cluster {
  private final MiniDFSCluster cluster;
  private MiniDFSCluster.DataNodeProperties stopped;
  private int active = 0;

  public static void main(String[] arguments) throws Exception {
    Configuration settings = new HdfsConfiguration();
    UserGroupInformation.setConfiguration(settings);
    Cluster cluster = new Cluster(settings);
    int port = settings.getInt("test.control.port", 0);
    HttpServer control = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 0);
    control.createContext("/", cluster::answer);
    control.start();
  }

  Cluster(Configuration settings) throws IOException {
    MiniDFSNNTopology.NSConf service = new MiniDFSNNTopology.NSConf("test");
    for (String name : new String[] {"nn0", "nn1"}) {
      service.addNN(
          new MiniDFSNNTopology.NNConf(name)
              .setIpcPort(settings.getInt("test.rpc.port." + name, 0))
              .setHttpPort(settings.getInt("test.http.port." + name, 0)));
    }
    cluster =
        new MiniDFSCluster.Builder(settings, new File(settings.get("test.folder")))
            .nnTopology(new MiniDFSNNTopology().addNameservice(service))
            .numDataNodes(2)
            .build();
    cluster.transitionToActive(0);
    cluster.waitActive();
    node().getRpcServer().setPermission("/", new FsPermission((short) 0777));
  }

  private NameNode node() {
    return cluster.getNameNode(active);
  }

  private void answer(HttpExchange exchange) throws IOException {
    int status = 200;
    String text;
    try {
      String[] words = exchange.getRequestURI().getPath().substring(1).split(" ");
      text = obey(words);
    } catch (Exception problem) {
      problem.printStackTrace();
      status = 500;
      text = problem.toString();
    }
    byte[] bytes = (text + "\n").getBytes(StandardCharsets.UTF_8);
    exchange.sendResponseHeaders(status, bytes.length);
    exchange.getResponseBody().write(bytes);
    exchange.close();
  }

  private String obey(String[] words) throws Exception {
    switch (words[0]) {
      case "active" -> {
        return Integer.toString(active);
      }
      case "standby" -> cluster.transitionToStandby(active);
      case "activate" -> {
        active = Integer.parseInt(words[1]);
        cluster.transitionToActive(active);
      }
      case "stop-name-node" -> cluster.shutdownNameNode(Integer.parseInt(words[1]));
      case "start-name-node" -> cluster.restartNameNode(Integer.parseInt(words[1]), true);
      case "stop-data-node" -> {
        stopped = cluster.stopDataNode(0);
      }
      case "start-data-node" -> {
        cluster.restartDataNode(stopped, true);
        cluster.waitActive();
        cluster.triggerBlockReports();
      }
      case "safe-mode" -> node().getRpcServer().setSafeMode(SafeModeAction.valueOf(words[1]), true);
      case "token" -> {
        return writeToken(words[1], Credentials.SerializedFormat.valueOf(words[2]), words[3]);
      }
      case "forget-tokens" -> {
        DelegationTokenSecretManager tokens = tokens();
        long count = tokens.getCurrentTokensSize();
        tokens.stopThreads();
        tokens.reset();
        tokens.startThreads();
        return Long.toString(count);
      }
      default -> throw new IllegalArgumentException(words[0]);
    }
    return "";
  }

  private DelegationTokenSecretManager tokens() {
    return NameNodeAdapter.getDtSecretManager(node().getNamesystem());
  }

  // As YARN does, with another service's token and a secret key beside it.
  private String writeToken(String user, Credentials.SerializedFormat format, String file)
      throws IOException {
    Text name = new Text(user);
    Token<DelegationTokenIdentifier> token =
        new Token<>(new DelegationTokenIdentifier(name, name, null), tokens());
    token.setService(new Text("ha-hdfs:test"));
    Credentials all = new Credentials();
    Text other = new Text("YARN_AM_RM_TOKEN");
    all.addToken(other, new Token<>(new byte[300], new byte[20], other, other));
    all.addToken(token.getService(), token);
    all.addSecretKey(new Text("key"), new byte[8]);
    try (DataOutputStream out = new DataOutputStream(new FileOutputStream(file))) {
      all.writeTokenStorageToStream(out, format);
    }
    return token.encodeToUrlString();
  }
}
