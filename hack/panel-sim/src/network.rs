//! A block of loopback addresses that no other run on this machine uses.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::atomic::{AtomicU16, Ordering},
};

use anyhow::{Context, Result};

/// Listening here claims the block. The kernel keeps that lock, so it cannot outlast a killed run.
const CLAIM_PORT: u16 = 19999;

/// `127.N.0.0/16`. With addresses of its own, a run can use any NodePort or Service port beside any other run.
pub struct Network {
    block: u8,
    next_port: AtomicU16,
    _claim: TcpListener,
}

impl Network {
    pub fn claim() -> Result<Self> {
        // In random order, so that a block is seldom taken again while its last owner is still closing sockets.
        let mut blocks: Vec<u8> = (64..=254).collect();
        fastrand::shuffle(&mut blocks);
        let claim = |block| {
            let claim = TcpListener::bind((Ipv4Addr::new(127, block, 0, 1), CLAIM_PORT)).ok()?;
            Some(Self { block, next_port: AtomicU16::new(CLAIM_PORT + 1), _claim: claim })
        };
        blocks.into_iter().find_map(claim).with_context(|| {
            format!("cannot listen on any 127.N.0.1:{CLAIM_PORT}; bring the loopback interface up, or free that port")
        })
    }

    /// The address of the control plane and of everything else that there is one of.
    pub fn host(&self) -> Ipv4Addr {
        self.address(1)
    }

    /// A free port on [`Self::host`]. It is below those that the kernel hands out, so it stays free over a restart.
    pub fn free_address(&self) -> Result<SocketAddr> {
        std::iter::repeat_with(|| SocketAddr::from((self.host(), self.next_port.fetch_add(1, Ordering::Relaxed))))
            .take(1000)
            .find(|address| TcpListener::bind(address).is_ok())
            .with_context(|| format!("no free port on {}", self.host()))
    }

    /// The address of the Node with this number, from 0.
    pub fn node(&self, number: u16) -> Ipv4Addr {
        self.address(0x0101 + number % 0x7e00)
    }

    /// The address of the load balancer with this number, from 0.
    pub fn load_balancer(&self, number: u16) -> Ipv4Addr {
        self.address(0x8001 + number % 0x7ffe)
    }

    fn address(&self, index: u16) -> Ipv4Addr {
        let [high, low] = index.to_be_bytes();
        Ipv4Addr::new(127, self.block, high, low)
    }
}
