//! A simulated Hypervisor panel that drives real HAProxy.
