//! Standard flags that mean nothing here. They are accepted so that an existing Deployment needs only a new image.

use std::ffi::OsString;

#[derive(Clone, Debug)]
pub struct Ignored {
    pub name: String,
    pub why: &'static str,
}

/// Flags that are ignored for one reason. Switches take a value only after `=`; options also as the next argument.
struct Group {
    why: &'static str,
    switches: &'static str,
    options: &'static str,
}

const GROUPS: [Group; 6] = [
    Group {
        why: "the cloud config's cluster-id names the cluster",
        switches: "allow-untagged-cloud",
        options: "cluster-name external-cloud-volume-plugin",
    },
    Group {
        why: "one client, with the pod's own service account, makes all calls to the API server",
        switches: "use-service-account-credentials",
        options: "kube-api-qps kube-api-burst kube-api-content-type min-resync-period controller-start-interval",
    },
    Group {
        why: "the panel has no routes",
        switches: "configure-cloud-routes",
        options: "cluster-cidr cidr-allocator-type route-reconciliation-period",
    },
    Group {
        why: "health and metrics are served over plain HTTP on --http-address",
        switches: "profiling contention-profiling authentication-skip-lookup authentication-tolerate-lookup-failure \
                   permit-address-sharing permit-port-sharing disable-http2-serving",
        options: "bind-address secure-port cert-dir client-ca-file http2-max-streams-per-connection \
                  tls-cert-file tls-private-key-file tls-cipher-suites tls-min-version tls-sni-cert-key \
                  authentication-kubeconfig authentication-token-webhook-cache-ttl authorization-kubeconfig \
                  authorization-always-allow-paths authorization-webhook-cache-authorized-ttl \
                  authorization-webhook-cache-unauthorized-ttl requestheader-allowed-names \
                  requestheader-client-ca-file requestheader-extra-headers-prefix requestheader-group-headers \
                  requestheader-uid-headers requestheader-username-headers webhooks webhook-bind-address \
                  webhook-cert-dir webhook-secure-port webhook-tls-cert-file webhook-tls-private-key-file",
    },
    Group {
        why: "--v and --logging-format set the logs",
        switches: "logtostderr alsologtostderr",
        options: "vmodule log-flush-frequency stderrthreshold",
    },
    Group { why: "it belongs to the Go libraries", switches: "", options: "feature-gates leader-migration-config" },
];

/// Takes the ignored flags out of a command line, and names each once. Values are dropped unread.
pub fn separate(mut args: impl Iterator<Item = OsString>) -> (Vec<OsString>, Vec<Ignored>) {
    let (mut kept, mut ignored) = (Vec::new(), Vec::<Ignored>::new());
    while let Some(arg) = args.next() {
        let Some(flag) = arg.to_str().and_then(|arg| arg.strip_prefix("--")) else {
            kept.push(arg);
            continue;
        };
        let (name, value) = flag.split_at(flag.find('=').unwrap_or(flag.len()));
        // Kubernetes components read `_` in a flag's name as `-`.
        let name = name.replace('_', "-");
        let lists = |names: &str| names.split_whitespace().any(|known| known == name);
        let Some(group) = GROUPS.iter().find(|group| lists(group.switches) || lists(group.options)) else {
            kept.push(format!("--{name}{value}").into());
            continue;
        };
        if value.is_empty() && lists(group.options) {
            args.next();
        }
        if !ignored.iter().any(|flag| flag.name == name) {
            ignored.push(Ignored { name, why: group.why });
        }
    }
    (kept, ignored)
}
