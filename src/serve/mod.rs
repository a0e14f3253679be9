//! A read-only HTTP server. One loop refreshes a snapshot, and requests never start a check.

mod access;
mod page;
mod responses;
mod routes;

use std::net::SocketAddr;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

use crate::base::Error;
use crate::doctor::Survey;
use crate::sys::interrupt;
use responses::Responses;

use access::{Access, Connection};

pub(crate) use access::token_from_variable;

const MIN_SNAPSHOT_LIFETIME: Duration = Duration::from_secs(120);

/// How long a client may take to send a request's headers, or stay idle between requests.
const REQUEST_HEAD_TIMEOUT: Duration = Duration::from_secs(10);

struct Shared {
    access: Access,
    interval: Duration,
    responses: RwLock<Option<Arc<Responses>>>,
}

impl Shared {
    fn latest(&self) -> Option<Arc<Responses>> {
        self.responses.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn has_expired(&self, responses: &Responses) -> bool {
        responses.created.elapsed() > MIN_SNAPSHOT_LIFETIME.max(self.interval * 4)
    }
}

pub(crate) struct Server {
    pub address: SocketAddr,
    pub interval: Duration,
    pub token: Option<String>,
    pub log: fn(&str),
}

impl Server {
    /// Returns only with an error. The refresh loop runs on this thread, so the server cannot
    /// outlive it.
    pub fn run(self, mut look: impl FnMut() -> Result<Survey, Error>) -> Result<u8, Error> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime =
            runtime.map_err(|error| Error::Failed(format!("cannot start the server: {error}")))?;
        let listener = runtime
            .block_on(TcpListener::bind(self.address))
            .and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = listener
            .map_err(|error| Error::Usage(format!("cannot listen on {}: {error}", self.address)))?;
        let access = self
            .token
            .map_or_else(|| Access::for_this_user(address), |token| Ok(Access::Token(token)))?;
        (self.log)(&format!("serving on {}", access.url(address)));
        let shared =
            Arc::new(Shared { access, interval: self.interval, responses: RwLock::default() });
        runtime.spawn(accept(listener, routes::router(shared.clone())));
        loop {
            match Error::catching_panics(|| Ok(Responses::of(&look()?))) {
                Ok(responses) => {
                    let responses = Some(Arc::new(responses));
                    *shared.responses.write().unwrap_or_else(PoisonError::into_inner) = responses;
                }
                Err(error @ Error::Interrupted(_)) => return Err(error),
                // The last snapshot stays until it expires.
                Err(error) => (self.log)(&error.to_string()),
            }
            interrupt::sleep(self.interval)?;
        }
    }
}

async fn accept(listener: TcpListener, router: axum::Router) {
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            // Out of file descriptors. Some are freed when slow clients time out.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let Ok(local) = stream.local_addr() else { continue };
        let connection = Arc::new(Connection::new(local, peer));
        let service = TowerToHyperService::new(router.clone().layer(axum::Extension(connection)));
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(REQUEST_HEAD_TIMEOUT)
            .max_buf_size(64 << 10);
        tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
    }
}
