//! What both binaries need as processes: logs, health, metrics, shutdown and the Kubernetes client.
