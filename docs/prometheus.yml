# Finds the nodes of every EMR cluster in a region. Prometheus needs ec2:DescribeInstances and
# ec2:DescribeAvailabilityZones, and the agents need metrics_address = "0.0.0.0:9464".
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: emr-labeler
    ec2_sd_configs:
      - region: us-east-1
        port: 9464
        filters:
          - {name: instance-state-name, values: [running]}
          # To leave out clusters that have no agent, add a filter on a tag of your own.
          - {name: tag-key, values: ["aws:elasticmapreduce:job-flow-id"]}
    relabel_configs:
      - {source_labels: [__meta_ec2_tag_aws_elasticmapreduce_job_flow_id], target_label: cluster}
      - {source_labels: [__meta_ec2_instance_id], target_label: instance_id}
