import java.util.Collections;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.api.ResourceTracker;
import org.apache.hadoop.yarn.server.api.ServerRMProxy;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerRequest;
import org.apache.hadoop.yarn.util.Records;

/** Generates load: `nodes FROM TO` registers nodes that run nothing, and `apps FROM TO QUEUE` submits. */
public class LoadGenerator {
  public static void main(String[] arguments) throws Exception {
    YarnConfiguration conf = new YarnConfiguration();
    ResourceTracker tracker = ServerRMProxy.createRMProxy(conf, ResourceTracker.class);
    ApplicationClientProtocol client = ClientRMProxy.createRMProxy(conf, ApplicationClientProtocol.class);
    for (int number = Integer.parseInt(arguments[1]); number < Integer.parseInt(arguments[2]); number++) {
      if (arguments[0].equals("nodes")) {
        RegisterNodeManagerRequest node = Records.newRecord(RegisterNodeManagerRequest.class);
        node.setNodeId(NodeId.newInstance("127.78." + number / 250 + "." + (number % 250 + 1), 8041));
        node.setHttpPort(8042);
        node.setResource(Resource.newInstance(65536, 16));
        node.setNMVersion("3.4.1");
        tracker.registerNodeManager(node);
      } else {
        ApplicationSubmissionContext app = Records.newRecord(ApplicationSubmissionContext.class);
        app.setApplicationId(client.getNewApplication(GetNewApplicationRequest.newInstance()).getApplicationId());
        app.setApplicationName("nightly report " + number);
        app.setQueue(arguments[3]);
        app.setResource(Resource.newInstance(1024, 1));
        app.setAMContainerSpec(
            ContainerLaunchContext.newInstance(null, null, Collections.singletonList("sleep 3600"), null, null, null));
        client.submitApplication(SubmitApplicationRequest.newInstance(app));
      }
    }
    System.exit(0);
  }
}
