import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.ExecutorService;
import org.apache.hadoop.io.DataInputByteBuffer;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.ContainerManagementProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.*;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.ipc.YarnRPC;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;
import org.apache.hadoop.yarn.server.api.ResourceTracker;
import org.apache.hadoop.yarn.server.api.ServerRMProxy;
import org.apache.hadoop.yarn.server.api.protocolrecords.*;
import org.apache.hadoop.yarn.server.api.records.NodeAction;
import org.apache.hadoop.yarn.server.api.records.NodeHealthStatus;
import org.apache.hadoop.yarn.server.api.records.NodeStatus;
import org.apache.hadoop.yarn.util.Records;

/**
 * NodeManagers and ApplicationMasters for a real ResourceManager, as threads of one JVM.
 * Reads one command from each connection to ADDRESS.
 *
 * An ApplicationMaster's command is `COUNT MEMORY_MB VCORES GPUS [LABEL]`: the containers that it requests, once, and keeps.
 * A signalled container ends at once.
 */
public class SimulatedNodes {
  static final YarnConfiguration conf = new YarnConfiguration();
  static final ExecutorService threads = Executors.newCachedThreadPool();
  static final Set<String> registeredHosts = ConcurrentHashMap.newKeySet();
  static final Set<String> pausedHosts = ConcurrentHashMap.newKeySet();
  static final Map<String, Set<NodeLabel>> reportedLabels = new ConcurrentHashMap<>();
  static ApplicationClientProtocol client;
  static volatile boolean areRequestsEnabled = true;
  static ResourceTracker tracker;

  public static void main(String[] arguments) throws Exception {
    tracker = ServerRMProxy.createRMProxy(conf, ResourceTracker.class);
    client = ClientRMProxy.createRMProxy(conf, ApplicationClientProtocol.class);
    ServerSocket listener = new ServerSocket(18001, 5, InetAddress.getByName(arguments[0]));
    while (true) {
      try (Socket socket = listener.accept()) {
        executeCommand(new BufferedReader(new InputStreamReader(socket.getInputStream())).readLine().split(" "));
        socket.getOutputStream().write("done".getBytes());
      }
    }
  }

  static void executeCommand(String[] arguments) throws Exception {
    switch (arguments[0]) {
      case "join":
        addNode(NodeId.newInstance(arguments[1], 8041), parseResource(arguments, 2));
        break;
      case "report":
        reportedLabels.put(arguments[1], Collections.singleton(NodeLabel.newInstance(arguments[2])));
        break;
      case "register":
        reportedLabels.put(arguments[1], Collections.singleton(NodeLabel.newInstance(arguments[2])));
        tracker.registerNodeManager(buildRegistration(NodeId.newInstance(arguments[1], 8041), Resource.newInstance(8192, 8)));
        break;
      case "evict":
        evictExecutors(ApplicationAttemptId.newInstance(ApplicationId.fromString(arguments[1]), 1));
        break;
      case "pause":
        pausedHosts.add(arguments[1]);
        break;
      case "resume":
        pausedHosts.remove(arguments[1]);
        break;
      case "leave":
        registeredHosts.remove(arguments[1]);
        tracker.unRegisterNodeManager(UnRegisterNodeManagerRequest.newInstance(NodeId.newInstance(arguments[1], 8041)));
        break;
      case "enable-requests":
        areRequestsEnabled = Boolean.parseBoolean(arguments[1]);
        break;
      case "refresh":
        ClientRMProxy.createRMProxy(conf, ResourceManagerAdministrationProtocol.class)
            .refreshQueues(RefreshQueuesRequest.newInstance());
        break;
      default:
        throw new IllegalArgumentException(arguments[0]);
    }
  }

  static Resource parseResource(String[] arguments, int firstIndex) {
    Resource size = Resource.newInstance(Integer.parseInt(arguments[firstIndex]), Integer.parseInt(arguments[firstIndex + 1]));
    if (!arguments[firstIndex + 2].equals("0")) {
      size.setResourceValue("yarn.io/gpu", Long.parseLong(arguments[firstIndex + 2]));
    }
    return size;
  }

  static RegisterNodeManagerRequest buildRegistration(NodeId id, Resource size) {
    RegisterNodeManagerRequest request = Records.newRecord(RegisterNodeManagerRequest.class);
    request.setNodeId(id);
    request.setHttpPort(8042);
    request.setResource(size);
    request.setNMVersion("3.4.1");
    request.setNodeLabels(reportedLabels.get(id.getHost()));
    return request;
  }

  static void evictExecutors(ApplicationAttemptId attempt) throws Exception {
    Map<NodeId, ContainerId> executorByNode = new HashMap<>();
    for (ContainerReport container : client.getContainers(GetContainersRequest.newInstance(attempt)).getContainerList()) {
      if (container.getContainerId().getContainerId() != 1) {
        executorByNode.put(container.getAssignedNode(), container.getContainerId());
      }
    }
    for (ContainerId id : executorByNode.values()) {
      client.signalToContainer(SignalContainerRequest.newInstance(id, SignalContainerCommand.GRACEFUL_SHUTDOWN));
    }
  }

  static void addNode(NodeId id, Resource size) throws Exception {
    InvocationHandler launcher = (proxy, method, parameters) -> {
      if (!method.getName().equals("startContainers")) {
        return Records.newRecord(method.getReturnType());
      }
      StartContainerRequest start = ((StartContainersRequest) parameters[0]).getStartContainerRequests().get(0);
      runInBackground(() -> runApplicationMaster(start.getContainerLaunchContext()));
      return StartContainersResponse.newInstance(new HashMap<>(), new ArrayList<>(), new HashMap<>());
    };
    Class<?>[] protocol = {ContainerManagementProtocol.class};
    Object manager = Proxy.newProxyInstance(SimulatedNodes.class.getClassLoader(), protocol, launcher);
    YarnRPC.create(conf).getServer(protocol[0], manager, new InetSocketAddress(id.getHost(), 8041), conf, null, 1).start();

    RegisterNodeManagerRequest registration = buildRegistration(id, size);
    List<ContainerStatus> completed = new ArrayList<>();
    RegisterNodeManagerResponse keys = tracker.registerNodeManager(registration);
    registeredHosts.add(id.getHost());
    runInBackground(() -> {
      for (int responseId = 0; registeredHosts.contains(id.getHost()); Thread.sleep(150)) {
        if (pausedHosts.contains(id.getHost())) {
          continue;
        }
        NodeStatus status = Records.newRecord(NodeStatus.class);
        status.setNodeId(id);
        status.setResponseId(responseId);
        status.setNodeUtilization(ResourceUtilization.newInstance(0, 0, 0));
        status.setContainersUtilization(ResourceUtilization.newInstance(0, 0, 0));
        status.setNodeHealthStatus(NodeHealthStatus.newInstance(true, "", System.currentTimeMillis()));
        status.setContainersStatuses(new ArrayList<>(completed));
        NodeHeartbeatRequest heartbeat = Records.newRecord(NodeHeartbeatRequest.class);
        heartbeat.setNodeLabels(reportedLabels.get(id.getHost()));
        heartbeat.setNodeStatus(status);
        heartbeat.setLastKnownContainerTokenMasterKey(keys.getContainerTokenMasterKey());
        heartbeat.setLastKnownNMTokenMasterKey(keys.getNMTokenMasterKey());
        NodeHeartbeatResponse reply = tracker.nodeHeartbeat(heartbeat);
        responseId = reply.getResponseId();
        completed.clear();
        for (SignalContainerRequest signal : reply.getContainersToSignalList()) {
          completed.add(ContainerStatus.newInstance(signal.getContainerId(), ContainerState.COMPLETE, "", 143));
        }
        // As a NodeManager does when the ResourceManager has marked it as LOST.
        if (reply.getNodeAction() == NodeAction.RESYNC && registeredHosts.contains(id.getHost())) {
          tracker.registerNodeManager(registration);
          responseId = 0;
        }
      }
      return null;
    });
  }

  /** Ends with an exception once its application has been killed. */
  static Void runApplicationMaster(ContainerLaunchContext launch) throws Exception {
    DataInputByteBuffer tokens = new DataInputByteBuffer();
    tokens.reset(launch.getTokens());
    Credentials credentials = new Credentials();
    credentials.readTokenStorageStream(tokens);
    UserGroupInformation user = UserGroupInformation.createRemoteUser("driver");
    user.addCredentials(credentials);
    ApplicationMasterProtocol scheduler = user.doAs((PrivilegedExceptionAction<ApplicationMasterProtocol>)
        () -> ClientRMProxy.createRMProxy(conf, ApplicationMasterProtocol.class));
    scheduler.registerApplicationMaster(RegisterApplicationMasterRequest.newInstance("", 0, ""));

    String[] arguments = launch.getCommands().get(0).trim().split(" ");
    String label = arguments.length > 4 ? arguments[4] : null;
    int count = Integer.parseInt(arguments[0]);
    for (int responseId = 0; ; Thread.sleep(300)) {
      List<ResourceRequest> requests = new ArrayList<>();
      if (areRequestsEnabled && count > 0) {
        requests.add(ResourceRequest.newInstance(Priority.newInstance(1), "*", parseResource(arguments, 1), count, true, label));
        count = 0;
      }
      responseId = scheduler.allocate(AllocateRequest.newInstance(responseId, 0, requests, new ArrayList<>(), null)).getResponseId();
    }
  }

  static void runInBackground(Callable<Void> task) {
    threads.execute(() -> {
      try {
        task.call();
      } catch (Exception error) {
        System.err.println(error);
      }
    });
  }
}
