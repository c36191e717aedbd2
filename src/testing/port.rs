//! Ports that stay ours while no server listens on them.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket},
    ops::Range,
};
use tokio::net::TcpSocket;

/// Below the ports that systems give to outgoing connections, even with a cluster bus offset.
const CANDIDATES: Range<u16> = 12_000..22_000;
/// A cluster node also listens this far above its own port.
const CLUSTER_BUS_OFFSET: u16 = 10_000;
const ATTEMPTS: usize = 200;

/// A TCP port that no other test, in this process or another, picks while this value lives.
#[derive(Debug)]
pub(super) struct Port {
    addr: SocketAddr,
    /// The UDP port of the same number serves as a lock that the system frees however we exit.
    _claim: UdpSocket,
}

impl Port {
    pub(super) fn claim(ip: IpAddr) -> io::Result<Port> {
        let mut attempts = 1;
        loop {
            match Port::claim_exactly(SocketAddr::new(ip, fastrand::u16(CANDIDATES))) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse && attempts < ATTEMPTS => {
                    attempts += 1
                }
                Err(error) => {
                    return Err(io::Error::new(
                        error.kind(),
                        format!("found no free port on {ip}: {error}"),
                    ));
                }
                Ok(port) => return Ok(port),
            }
        }
    }

    pub(super) fn addr(&self) -> SocketAddr {
        self.addr
    }

    fn claim_exactly(addr: SocketAddr) -> io::Result<Port> {
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, addr.port()))?;
        for port in [addr.port(), addr.port() + CLUSTER_BUS_OFFSET] {
            // The probe never listens, so a copy in a child that is being spawned blocks nobody.
            let probe = if addr.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            probe.set_reuseaddr(true)?;
            probe.bind(SocketAddr::new(addr.ip(), port))?;
        }
        Ok(Port { addr, _claim: claim })
    }
}
