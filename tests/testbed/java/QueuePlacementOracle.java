import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.security.PrivilegedExceptionAction;
import java.util.Collections;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationReportRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetContainerReportRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.KillApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;
import org.apache.hadoop.yarn.server.api.protocolrecords.RefreshQueuesRequest;
import org.apache.hadoop.yarn.util.Records;

/**
 * Prints one line for each line of input. `refresh` reloads the queues. `run QUEUE USER MASTER_LABEL
 * EXECUTOR_LABEL` prints the hosts of an ApplicationMaster and of one more container, requested on those labels.
 *
 * <p>The master's container only exports its token, and this JVM makes its calls, which saves a JVM for each queue.
 */
public class QueuePlacementOracle {
  static final YarnConfiguration CONF = new YarnConfiguration();
  static final Resource CONTAINER_SIZE = Resource.newInstance(128, 1);
  static final long TIMEOUT_MS = 60_000;

  public static void main(String[] arguments) throws Exception {
    ResourceManagerAdministrationProtocol admin = ClientRMProxy.createRMProxy(CONF, ResourceManagerAdministrationProtocol.class);
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      String[] words = line.split(" ");
      try {
        if (words[0].equals("refresh")) {
          admin.refreshQueues(RefreshQueuesRequest.newInstance());
          System.out.println("loaded");
        } else {
          PrivilegedExceptionAction<String> job = () -> runApplication(words[1], words[3], words[4]);
          System.out.println(UserGroupInformation.createRemoteUser(words[2]).doAs(job));
        }
      } catch (Exception failure) {
        Throwable cause = failure.getCause() == null ? failure : failure.getCause();
        System.out.println("failed: " + cause.toString().replaceAll("\n\t.*", "").replace('\n', ' '));
      }
    }
    System.exit(0);
  }

  static String runApplication(String queue, String masterLabel, String executorLabel) throws Exception {
    ApplicationClientProtocol client = ClientRMProxy.createRMProxy(CONF, ApplicationClientProtocol.class);
    ApplicationId id = client.getNewApplication(GetNewApplicationRequest.newInstance()).getApplicationId();
    File token = new File(id + ".token").getAbsoluteFile();
    String command = "cp $HADOOP_TOKEN_FILE_LOCATION token && mv token " + token + " && exec sleep 3600";
    ApplicationSubmissionContext app = Records.newRecord(ApplicationSubmissionContext.class);
    app.setApplicationId(id);
    app.setQueue(queue);
    app.setAMContainerResourceRequest(ResourceRequest.newInstance(Priority.newInstance(0), "*", CONTAINER_SIZE, 1, true, masterLabel));
    app.setAMContainerSpec(ContainerLaunchContext.newInstance(null, null, Collections.singletonList(command), null, null, null));
    client.submitApplication(SubmitApplicationRequest.newInstance(app));

    long deadline = System.currentTimeMillis() + TIMEOUT_MS;
    GetApplicationReportRequest request = GetApplicationReportRequest.newInstance(id);
    while (!token.exists()) {
      ApplicationReport report = client.getApplicationReport(request).getApplicationReport();
      if (report.getFinishTime() > 0 || System.currentTimeMillis() > deadline) {
        throw new IllegalStateException("no master: " + report.getDiagnostics());
      }
      Thread.sleep(20);
    }
    UserGroupInformation master = UserGroupInformation.createRemoteUser(id.toString());
    master.addCredentials(Credentials.readTokenStorageFile(token, CONF));
    String executor = master.doAs((PrivilegedExceptionAction<String>) () -> allocateContainer(executorLabel, deadline));
    ApplicationAttemptId attempt = ApplicationAttemptId.newInstance(id, 1);
    String host = client
        .getContainerReport(GetContainerReportRequest.newInstance(ContainerId.newContainerId(attempt, 1)))
        .getContainerReport().getAssignedNode().getHost();
    while (!client.forceKillApplication(KillApplicationRequest.newInstance(id)).getIsKillCompleted()) {
      Thread.sleep(10);
    }
    return host + " " + executor;
  }

  static String allocateContainer(String label, long deadline) throws Exception {
    try (AMRMClient<ContainerRequest> client = AMRMClient.createAMRMClient()) {
      client.init(CONF);
      client.start();
      client.registerApplicationMaster("", 0, "");
      client.addContainerRequest(new ContainerRequest(CONTAINER_SIZE, null, null, Priority.newInstance(1), true, label));
      while (System.currentTimeMillis() < deadline) {
        for (Container container : client.allocate(0).getAllocatedContainers()) {
          return container.getNodeId().getHost();
        }
        Thread.sleep(20);
      }
      throw new IllegalStateException("no container on " + label);
    }
  }
}
