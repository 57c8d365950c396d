import java.net.URL;
import java.util.Random;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.service.Service;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;

/** ClassListWorkload DIRECTORY runs a small cluster on loopback, so that the JVM can list the classes that one loads. */
public class ClassListWorkload {
  public static void main(String[] arguments) throws Exception {
    // An uncaught error would leave the daemons' threads running.
    Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
    String host = "127.76.0." + (1 + new Random().nextInt(250));
    YarnConfiguration conf = new YarnConfiguration();
    conf.set("hadoop.tmp.dir", arguments[0]);
    conf.set("yarn.resourcemanager.hostname", host);
    conf.set("yarn.nodemanager.hostname", host);
    conf.set("yarn.nodemanager.log-dirs", arguments[0] + "/logs");
    conf.set("yarn.nodemanager.remote-app-log-dir", arguments[0] + "/remote-logs");
    conf.set("yarn.node-labels.enabled", "true");
    conf.set("yarn.node-labels.fs-store.root-dir", "file://" + arguments[0] + "/labels");
    conf.set("yarn.node-attribute.fs-store.root-dir", "file://" + arguments[0] + "/attributes");
    conf.set("yarn.scheduler.capacity.root.queues", "default");
    conf.set("yarn.scheduler.capacity.root.default.capacity", "100");
    // Lets two daemons share a JVM.
    DefaultMetricsSystem.setMiniClusterMode(true);
    QuickResourceManager.useShortKeys();

    start(new ResourceManager(), conf);
    for (String page : new String[] {"info", "get-node-labels", "nodes", "apps", "scheduler", "metrics"}) {
      new URL("http://" + host + ":8088/ws/v1/cluster/" + page).openStream().close();
    }
    start(new NodeManager(), conf);
    new URL("http://" + host + ":8042/ws/v1/node/info").openStream().close();
    start(YarnClient.createYarnClient(), conf).getNodeReports();
    Runtime.getRuntime().halt(0);
  }

  private static <S extends Service> S start(S service, YarnConfiguration conf) {
    service.init(new YarnConfiguration(conf));
    service.start();
    return service;
  }
}
