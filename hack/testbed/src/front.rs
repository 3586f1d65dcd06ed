//! Stands in for the webhook's Service: one address, whose connections go to the replicas in turn.

use std::{collections::VecDeque, io, net::SocketAddr, sync::Arc};

use panel_sim::background::Server;
use parking_lot::Mutex;
use tokio::net::TcpStream;

/// The addresses of the replicas that have become ready.
#[derive(Clone, Default)]
pub struct Endpoints(Arc<Mutex<VecDeque<SocketAddr>>>);

impl Endpoints {
    pub fn add(&self, address: SocketAddr) {
        let mut addresses = self.0.lock();
        if !addresses.contains(&address) {
            addresses.push_back(address);
        }
    }

    pub fn remove(&self, address: SocketAddr) {
        self.0.lock().retain(|own| *own != address);
    }

    pub fn serve(&self, address: SocketAddr) -> io::Result<Server> {
        let endpoints = self.clone();
        Server::start(address, move |client| forward(client, endpoints.in_turn()))
    }

    fn in_turn(&self) -> VecDeque<SocketAddr> {
        let mut addresses = self.0.lock();
        if !addresses.is_empty() {
            addresses.rotate_left(1);
        }
        addresses.clone()
    }
}

/// A replica that refuses the connection is passed over, as one that failed its probe would be.
async fn forward(mut client: TcpStream, replicas: VecDeque<SocketAddr>) -> io::Result<()> {
    for address in replicas {
        if let Ok(mut replica) = TcpStream::connect(address).await {
            replica.set_nodelay(true)?;
            return tokio::io::copy_bidirectional(&mut client, &mut replica).await.map(drop);
        }
    }
    Ok(())
}
