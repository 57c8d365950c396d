//! The product with the real systems that it integrates with: systemd, Spark, a KDC, TLS and AWS's tools.
//!
//! `make test-system` runs these as root under `isolate`, after `make dist`.

mod application_master_share;
mod aws_models;
mod bootstrap;
mod credentials;
mod doctor_fixes;
mod ec2;
mod fallback;
mod job_placement;
mod kerberos;
mod label_store;
mod limits;
mod manual_examples;
mod monitoring;
mod name_resolution;
mod release;
mod s3_config;
mod scaling;
mod state_directory;
mod support;
mod tez;
mod tls;
mod upgrade;
