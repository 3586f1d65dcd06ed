//! The kinds of finding that reading a Service can give. Policies add their own.

use crate::Code;

pub const UNKNOWN_KEY: Code =
    Code::error("unknown-key", "A key under one of the two prefixes is not in the catalogue.");
pub const UNKNOWN_CLASS: Code = Code::error("unknown-class", "`class` names no class of the cloud config.");
pub const IGNORED_DEFAULT: Code =
    Code::warning("ignored-default", "The cloud config has a default for a key that only a Service can set.");
pub const CONFLICT: Code = Code::error("conflict", "Two keys or fields that set the same thing disagree.");
pub const INVALID_VALUE: Code = Code::error("invalid-value", "A value is not of the key's or the field's type.");
pub const OUT_OF_RANGE: Code = Code::error("out-of-range", "A number is outside the range that the panel accepts.");
pub const UNSAFE_CHARACTER: Code =
    Code::error("unsafe-character", "A value holds a character that could end a token in HAProxy's configuration.");
pub const DOUBTFUL_VALUE: Code =
    Code::warning("doubtful-value", "A value may not do what it seems to, or the panel is not known to accept it.");
pub const MISSING_KEY: Code = Code::error("missing-key", "Another key's value needs a key that is not set.");
pub const INVALID_JSON: Code = Code::error("invalid-json", "A value is not JSON, or not a list of objects.");
pub const UNKNOWN_FIELD: Code = Code::error("unknown-field", "A JSON object has a field that the panel does not read.");
pub const MISSING_FIELD: Code = Code::error("missing-field", "A JSON object lacks a required field.");
pub const UNKNOWN_PORT: Code = Code::error("unknown-port", "A key or a rule names a port that the Service lacks.");
pub const DUPLICATE_RULE: Code = Code::error("duplicate-rule", "Two rules have the same port, match and value.");
pub const DUPLICATE_CHILD: Code = Code::error("duplicate-child", "A split names one Service twice.");
pub const FOREIGN_CHILD: Code = Code::error("foreign-child", "A split names a Service in another namespace.");
pub const ALL_WEIGHTS_ZERO: Code = Code::error("all-weights-zero", "Every weight of a split is 0.");
pub const TOO_MANY_SPLITS: Code = Code::error("too-many-splits", "The splits would not fit in the applied record.");
pub const TOO_MANY_FINDINGS: Code =
    Code::error("too-many-findings", "A long list of findings was cut. It is a warning if only warnings were cut.");
pub const UNSUPPORTED_PROTOCOL: Code =
    Code::warning("unsupported-protocol", "A port is UDP or SCTP, which the panel may not carry.");
pub const UNSUPPORTED_FIELD: Code =
    Code::warning("unsupported-field", "A field of the spec asks for something that the load balancer does not do.");
pub const MISSPELT_CLASS: Code =
    Code::warning("misspelt-class", "`spec.loadBalancerClass` is nearly ours, so no controller may serve the Service.");
