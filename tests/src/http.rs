//! A small HTTP server on loopback that can also misbehave, which ordinary servers will not.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::{Request, Response};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Answers a request, or with None drops the connection.
type Handler = dyn Fn(Request<Vec<u8>>) -> Option<Response<Vec<u8>>> + Send + Sync;

#[expect(deprecated, reason = "kube brings ring, and a second provider would make its choice ambiguous")]
pub(crate) fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub struct Server {
    pub address: SocketAddr,
    is_closed: Arc<AtomicBool>,
}

impl Server {
    pub fn start(handler: impl Fn(Request<Vec<u8>>) -> Option<Response<Vec<u8>>> + Send + Sync + 'static) -> Self {
        Self::listen(None, Arc::new(handler))
    }

    pub fn start_tls(
        (certificate, key): (PathBuf, PathBuf),
        handler: impl Fn(Request<Vec<u8>>) -> Option<Response<Vec<u8>>> + Send + Sync + 'static,
    ) -> Self {
        let chain = CertificateDer::pem_file_iter(certificate).unwrap().flatten().collect();
        let config = rustls::ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_file(key).unwrap());
        Self::listen(Some(Arc::new(config.unwrap())), Arc::new(handler))
    }

    /// Serves the files of one folder.
    pub fn of_folder(folder: &Path) -> Self {
        let folder = folder.to_owned();
        Self::start(move |request| {
            let file = std::fs::read(folder.join(request.uri().path().rsplit('/').next()?));
            Some(file.map_or_else(|_| response(404, Vec::new()), |content| response(200, content)))
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    fn listen(tls: Option<Arc<rustls::ServerConfig>>, handler: Arc<Handler>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), is_closed: Arc::default() };
        let is_closed = server.is_closed.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !is_closed.load(Ordering::SeqCst)) {
                let tls = tls.clone();
                let handler = handler.clone();
                stream.set_nodelay(true).ok();
                std::thread::spawn(move || match tls {
                    Some(config) => converse(
                        rustls::StreamOwned::new(rustls::ServerConnection::new(config).ok()?, stream),
                        &*handler,
                    ),
                    None => converse(stream, &*handler),
                });
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        // Wakes the thread that waits for a connection.
        TcpStream::connect(self.address).ok();
    }
}

pub fn response(status: u16, body: Vec<u8>) -> Response<Vec<u8>> {
    Response::builder().status(status).body(body).unwrap()
}

fn converse(stream: impl Read + Write, handler: &Handler) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let request = read_request(&mut stream)?;
        let wants_body = request.method() != "HEAD";
        let (head, body) = handler(request)?.into_parts();
        let headers: String = head
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap_or_default()))
            .collect();
        let mut bytes =
            format!("HTTP/1.1 {}\r\n{headers}content-length: {}\r\n\r\n", head.status, body.len()).into_bytes();
        bytes.extend(if wants_body { body } else { Vec::new() });
        stream.get_mut().write_all(&bytes).and_then(|()| stream.get_mut().flush()).ok()?;
    }
}

fn read_request(stream: &mut impl BufRead) -> Option<Request<Vec<u8>>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        stream.read_until(b'\n', &mut head).ok().filter(|read| *read > 0)?;
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).ok()?;
    let builder =
        parsed.headers.iter().fold(Request::builder().method(parsed.method?).uri(parsed.path?), |builder, header| {
            builder.header(header.name, header.value)
        });
    let length = builder.headers_ref()?.get("content-length").and_then(|length| length.to_str().ok()?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).ok()?;
    builder.body(body).ok()
}
