import java.util.Collections;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeLabel;
import org.apache.hadoop.yarn.server.resourcemanager.nodelabels.RMNodeLabelsMappingProvider;

/** Labels no node. A ResourceManager does not start in delegated-centralized mode without a mapping provider. */
public class EmptyLabelMapping extends RMNodeLabelsMappingProvider {
  public EmptyLabelMapping() {
    super("EmptyLabelMapping");
  }

  @Override
  public Map<NodeId, Set<NodeLabel>> getNodeLabels(Set<NodeId> nodes) {
    return Collections.emptyMap();
  }
}
