//! Kubernetes' functions over IP addresses and CIDR ranges, as strict as its own.

use std::{any::Any, net::IpAddr, sync::LazyLock};

use cel::{
    Env, ExecutionError,
    common::{
        functions::Function,
        types::{CelBool, CelInt, CelString, STRING_TYPE, Type},
        value::{CowVal, StaticVal, Val},
    },
};
use ipnet::IpNet;

use super::{Arguments, Declared, Returned, refuse};

#[rustfmt::skip]
pub const FUNCTIONS: &[&str] = &[
    "ip", "isIP", "ip.isCanonical", "family", "isGlobalUnicast", "isLinkLocalMulticast", "isLinkLocalUnicast",
    "isLoopback", "isUnspecified", "cidr", "isCIDR", "containsCIDR", "containsIP", "masked", "prefixLength",
];

/// Defines a CEL value that only its own functions can look into.
macro_rules! opaque {
    ($name:ident($inner:ty), $cel_name:literal) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        struct $name($inner);

        impl StaticVal for $name {}

        impl Val for $name {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type($cel_name));
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref::<Self>() == Some(self)
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(*self)
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }
    };
}

opaque!(Ip(IpAddr), "net.IP");
opaque!(Cidr(IpNet), "net.CIDR");

pub fn declare(env: &mut Env) -> Declared {
    let (ip_type, cidr_type, string_type) = (Ip::cel_type(), Cidr::cel_type(), &STRING_TYPE);
    let functions: [(&str, &Type, Function); 7] = [
        ("ip", string_type, |given| Ok(CowVal::owned(Ip(ip(&given, 0)?)))),
        ("isIP", string_type, |given| flag(ip(&given, 0).is_ok())),
        ("ip.isCanonical", string_type, |given| flag(Some(&*ip(&given, 0)?.to_string()) == text(&given, 0))),
        ("string", ip_type, |given| Ok(CowVal::owned(CelString::from(ip(&given, 0)?.to_string())))),
        ("cidr", string_type, |given| Ok(CowVal::owned(Cidr(cidr(&given, 0)?)))),
        ("isCIDR", string_type, |given| flag(cidr(&given, 0).is_ok())),
        ("string", cidr_type, |given| Ok(CowVal::owned(CelString::from(cidr(&given, 0)?.to_string())))),
    ];
    for (name, argument, function) in functions {
        env.add_overload(name, argument.name(), vec![argument.to_owned()], function)?;
    }

    let properties: [(&str, &Type, Function); 9] = [
        ("family", ip_type, |given| number(if ip(&given, 0)?.is_ipv4() { 4 } else { 6 })),
        ("isGlobalUnicast", ip_type, |given| flag(is_global_unicast(ip(&given, 0)?))),
        ("isLinkLocalMulticast", ip_type, |given| flag(is_link_local_multicast(ip(&given, 0)?))),
        ("isLinkLocalUnicast", ip_type, |given| flag(is_link_local_unicast(ip(&given, 0)?))),
        ("isLoopback", ip_type, |given| flag(ip(&given, 0)?.is_loopback())),
        ("isUnspecified", ip_type, |given| flag(ip(&given, 0)?.is_unspecified())),
        ("ip", cidr_type, |given| Ok(CowVal::owned(Ip(cidr(&given, 0)?.addr())))),
        ("masked", cidr_type, |given| Ok(CowVal::owned(Cidr(cidr(&given, 0)?.trunc())))),
        ("prefixLength", cidr_type, |given| number(cidr(&given, 0)?.prefix_len())),
    ];
    for (name, target, function) in properties {
        env.add_member_overload(name, name, target.to_owned(), Vec::new(), function)?;
    }

    let containments: [(&str, &Type, Function); 2] = [
        ("containsIP", ip_type, |given| flag(cidr(&given, 0)?.contains(&ip(&given, 1)?))),
        ("containsCIDR", cidr_type, |given| flag(cidr(&given, 0)?.contains(&cidr(&given, 1)?))),
    ];
    for (name, parsed, function) in containments {
        for argument in [parsed, string_type] {
            env.add_member_overload(name, argument.name(), cidr_type.to_owned(), vec![argument.to_owned()], function)?;
        }
    }
    Ok(())
}

#[expect(clippy::unnecessary_wraps, reason = "what every CEL function returns")]
fn flag<'b, 'v>(value: bool) -> Returned<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(value)))
}

#[expect(clippy::unnecessary_wraps, reason = "what every CEL function returns")]
fn number<'b, 'v>(value: u8) -> Returned<'b, 'v> {
    Ok(CowVal::owned(CelInt::from(i64::from(value))))
}

fn text<'a>(arguments: &'a Arguments<'_, '_>, index: usize) -> Option<&'a str> {
    arguments.get(index)?.downcast_ref::<CelString<'_>>().map(CelString::inner)
}

/// An argument that is an address, or the text of one.
fn ip(arguments: &Arguments<'_, '_>, index: usize) -> Result<IpAddr, ExecutionError> {
    let parsed = arguments.get(index).and_then(|argument| argument.downcast_ref::<Ip>()).map(|ip| ip.0);
    parsed.or_else(|| parse_ip(text(arguments, index)?)).ok_or_else(|| refuse("ip"))
}

/// An argument that is a range, or the text of one.
fn cidr(arguments: &Arguments<'_, '_>, index: usize) -> Result<IpNet, ExecutionError> {
    let parsed = arguments.get(index).and_then(|argument| argument.downcast_ref::<Cidr>()).map(|cidr| cidr.0);
    parsed.or_else(|| parse_cidr(text(arguments, index)?)).ok_or_else(|| refuse("cidr"))
}

/// Kubernetes refuses zones, leading zeros and IPv4-mapped addresses. Rust refuses the first two by itself.
fn parse_ip(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}

fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, written) = text.split_once('/')?;
    let length = written.parse().ok().filter(|length: &u8| length.to_string() == written)?;
    IpNet::new(parse_ip(address)?, length).ok()
}

/// As in Go, this includes private addresses.
fn is_global_unicast(address: IpAddr) -> bool {
    let is_broadcast = matches!(address, IpAddr::V4(address) if address.is_broadcast());
    let is_local = address.is_loopback() || is_link_local_unicast(address);
    !(is_broadcast || is_local || address.is_unspecified() || address.is_multicast())
}

fn is_link_local_unicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn is_link_local_multicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.octets().starts_with(&[224, 0, 0]),
        IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
    }
}
