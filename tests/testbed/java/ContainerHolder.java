import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** An ApplicationMaster that keeps COUNT containers of 1.5 GiB with GPUS each on LABEL, and runs nothing in them. */
public class ContainerHolder {
  public static void main(String[] arguments) throws Exception {
    AMRMClient<ContainerRequest> client = AMRMClient.createAMRMClient();
    client.init(new YarnConfiguration());
    client.start();
    client.registerApplicationMaster("", 0, "");
    Resource size = Resource.newInstance(1536, 1);
    if (!arguments[1].equals("0")) {
      size.setResourceValue("yarn.io/gpu", Long.parseLong(arguments[1]));
    }
    ContainerRequest request = new ContainerRequest(size, null, null, Priority.newInstance(1), true, arguments[2]);
    int missingCount = Integer.parseInt(arguments[0]);
    int requestedCount = 0;
    // Requests again only after a container is lost. A count sent during allocation would yield too many.
    for (boolean shouldRequest = true; ; ) {
      for (; shouldRequest && requestedCount > 0; requestedCount--) {
        client.removeContainerRequest(request);
      }
      for (; shouldRequest && requestedCount < missingCount; requestedCount++) {
        client.addContainerRequest(request);
      }
      AllocateResponse response = client.allocate(0);
      missingCount += response.getCompletedContainersStatuses().size() - response.getAllocatedContainers().size();
      shouldRequest = !response.getCompletedContainersStatuses().isEmpty();
      Thread.sleep(500);
    }
  }
}
