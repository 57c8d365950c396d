import java.lang.reflect.Field;
import java.lang.reflect.Method;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.YarnUncaughtExceptionHandler;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;

/**
 * Hadoop's NodeManager, without a race that it has before 3.2.
 *
 * After a ResourceManager restart, rebootNodeStatusUpdaterAndRegisterWithRM starts the heartbeat thread and
 * only then clears isStopped. A thread that runs first exits at once, and the node sends no more heartbeats. Here the
 * thread waits until the re-registration is complete.
 */
public class RaceFreeNodeManager {
  public static void main(String[] arguments) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler(new YarnUncaughtExceptionHandler());
    NodeManager manager = new NodeManager();
    Method start = NodeManager.class.getDeclaredMethod("initAndStartNodeManager", Configuration.class, boolean.class);
    start.setAccessible(true);
    start.invoke(manager, new YarnConfiguration(), false);

    Object updater = manager.getNodeStatusUpdater();
    Object monitor = getField(updater, "shutdownMonitor").get(updater);
    Field loop = getField(updater, "statusUpdaterRunnable");
    Runnable heartbeats = (Runnable) loop.get(updater);
    loop.set(updater, (Runnable) () -> {
      synchronized (monitor) {
        // Held by the re-registering thread until it has cleared isStopped.
      }
      heartbeats.run();
    });
  }

  private static Field getField(Object owner, String name) throws Exception {
    Field field = owner.getClass().getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }
}
