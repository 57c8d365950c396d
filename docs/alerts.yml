groups:
  - name: emr-labeler
    rules:
      - alert: AgentDead
        # The second half is for a primary's agent, and for a closed status port. A new node needs minutes to install.
        expr: >
          emr_labeler_cluster_no_agent_nodes > 0
          or (up{job="emr-labeler"} == 0 and max_over_time(up{job="emr-labeler"}[1d]) == 1)
        for: 5m
        annotations: {summary: "A node's agent is not running. `emr-labeler nodes` names it."}
      - alert: DriverOnSpot
        expr: >
          emr_labeler_cluster_running_masters{market!~"on-demand|unknown"} > 0
          or increase(emr_labeler_cluster_masters_on_spot_total[15m]) > 0
        annotations: {summary: "A driver runs on a Spot node. The primary's log names it."}
      - alert: ExecutorsWait
        expr: emr_labeler_cluster_waiting_containers > emr_labeler_cluster_waiting_masters
        for: 15m # longer than fallback_after, and than EMR takes to add a node
        annotations: {summary: "Executors wait on label {{ $labels.label }}. `emr-labeler doctor` says why."}
      - alert: NodeLabelUnconfirmed
        expr: time() - emr_labeler_last_good_check_timestamp_seconds > 120
        for: 10m # a new node waits some minutes for Hadoop
        annotations: {summary: "A node's label is not confirmed. `emr-labeler status` there says why."}
      - alert: NodePending
        expr: emr_labeler_label_wanted{label="PENDING"} == 1
        for: 5m
        annotations: {summary: "A node waits for a fact. `emr-labeler status` there names it."}
