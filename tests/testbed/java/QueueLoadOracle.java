import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;

/**
 * For each line of its input, initializes a new ResourceManager on the current capacity-scheduler.xml, and prints
 * `loaded` or the root cause of the failure. A reload is no substitute, since Hadoop validates it differently.
 */
public class QueueLoadOracle {
  public static void main(String[] arguments) throws Exception {
    DefaultMetricsSystem.setMiniClusterMode(true);
    org.apache.log4j.LogManager.getLoggerRepository().setThreshold(org.apache.log4j.Level.OFF);
    YarnConfiguration conf = new YarnConfiguration();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    while (input.readLine() != null) {
      QueueMetrics.clearQueueMetrics();
      try (ResourceManager rm = new ResourceManager()) {
        rm.init(new YarnConfiguration(conf));
        System.out.println("loaded");
      } catch (Throwable failure) {
        while (failure.getCause() != null) {
          failure = failure.getCause();
        }
        System.out.println(failure.toString().replace('\n', ' '));
      }
    }
    System.exit(0);
  }
}
