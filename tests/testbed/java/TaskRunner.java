import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Deque;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * An ApplicationMaster that runs TASK_COUNT containers of MEMORY_MB and VCORES on LABEL at once, each for SECONDS.
 *
 * It runs a task again if its container fails, and succeeds when all tasks have.
 */
public class TaskRunner {
  public static void main(String[] arguments) throws Exception {
    YarnConfiguration conf = new YarnConfiguration();
    AMRMClient<ContainerRequest> scheduler = AMRMClient.createAMRMClient();
    NMClient launcher = NMClient.createNMClient();
    scheduler.init(conf);
    scheduler.start();
    launcher.init(conf);
    launcher.start();
    scheduler.registerApplicationMaster("", 0, "");

    Resource size = Resource.newInstance(Integer.parseInt(arguments[1]), Integer.parseInt(arguments[2]));
    String label = arguments[3].isEmpty() ? null : arguments[3];
    ContainerLaunchContext task = ContainerLaunchContext.newInstance(
        null, null, Collections.singletonList("sleep " + arguments[4]), null, null, null);
    Deque<ContainerRequest> requests = new ArrayDeque<>();
    int runningCount = 0;
    for (int unfinishedCount = Integer.parseInt(arguments[0]); unfinishedCount > 0; Thread.sleep(300)) {
      while (requests.size() + runningCount < unfinishedCount) {
        requests.add(new ContainerRequest(size, null, null, Priority.newInstance(1), true, label));
        scheduler.addContainerRequest(requests.getLast());
      }
      AllocateResponse response = scheduler.allocate(0);
      for (Container container : response.getAllocatedContainers()) {
        runningCount++;
        if (requests.isEmpty()) {
          scheduler.releaseAssignedContainer(container.getId());
        } else {
          scheduler.removeContainerRequest(requests.remove());
          launcher.startContainer(container, task);
        }
      }
      for (ContainerStatus status : response.getCompletedContainersStatuses()) {
        runningCount--;
        unfinishedCount -= status.getExitStatus() == 0 ? 1 : 0;
      }
    }
    scheduler.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
    System.exit(0);
  }
}
