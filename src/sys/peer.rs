//! Which user is at the other end of a TCP connection on this machine.

use std::net::SocketAddr;

/// The uid that owns the socket bound to `local` and either connected to `remote` or listening.
/// Linux only.
#[cfg(target_os = "linux")]
pub fn socket_owner(local: SocketAddr, remote: Option<SocketAddr>) -> Option<u32> {
    use procfs::net::{TcpNetEntry, TcpState, tcp, tcp6};
    let same = |one: SocketAddr, other: SocketAddr| {
        (one.ip().to_canonical(), one.port()) == (other.ip().to_canonical(), other.port())
    };
    // A closed socket has no inode, and shows root as its owner.
    let is_match = |socket: &TcpNetEntry| {
        socket.inode != 0
            && same(socket.local_address, local)
            && remote.map_or(socket.state == TcpState::Listen, |remote| {
                same(socket.remote_address, remote)
            })
    };
    let mut sockets = [tcp, tcp6].into_iter().flat_map(|table| table().unwrap_or_default());
    sockets.find(is_match).map(|socket| socket.uid)
}

#[cfg(not(target_os = "linux"))]
pub fn socket_owner(_: SocketAddr, _: Option<SocketAddr>) -> Option<u32> {
    None
}
