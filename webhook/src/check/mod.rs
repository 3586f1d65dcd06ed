//! `check`: the verdict on manifests, before they reach a cluster.
